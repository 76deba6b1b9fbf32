"""Phase 2 beside a bare emulator loop, and beside Stable-Baselines3's PPO. Run it on a quiet machine.

It needs `pip install stable-baselines3`.
"""

import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import click
import gymnasium
from stable_baselines3 import PPO
from stable_baselines3.common.atari_wrappers import WarpFrame
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack

import goexplore
from benchmarks import results
from benchmarks.speed import GAME, bare_speed
from goexplore.envs.games import make_stock
from goexplore.envs.spec import FRAMES_PER_STEP
from goexplore.units import parse_count
from robustify.settings import RobustifySettings

_ENVS, _STACKED = 32, 4
_SETTINGS = RobustifySettings()


def small_screens() -> gymnasium.Env[Any, Any]:
    return WarpFrame(make_stock(GAME))


def baseline_speed(kind: type[DummyVecEnv | SubprocVecEnv], frames: int) -> float:
    """With its usual CNN, and Phase 2's epochs and minibatches. Its start-up is left out, in its favour."""
    envs = VecFrameStack(kind([small_screens] * _ENVS), _STACKED)
    learner = PPO(
        "CnnPolicy",
        envs,
        n_steps=_SETTINGS.num_steps,
        batch_size=_ENVS * _SETTINGS.num_steps // _SETTINGS.num_minibatches,
        n_epochs=_SETTINGS.n_epochs,
        device="cpu",
    )
    learner.learn(1)
    began = time.perf_counter()
    learner.learn(frames // FRAMES_PER_STEP, reset_num_timesteps=False)
    seconds = time.perf_counter() - began
    envs.close()
    return (learner.num_timesteps - _ENVS * _SETTINGS.num_steps) * FRAMES_PER_STEP / seconds


def own_speed(source: Path, frames: int, *flags: str) -> float:
    """The whole command: starting, preparing, training and evaluating."""
    with tempfile.TemporaryDirectory() as out:
        cost = results.time_command("robustify", source, "--out", out, "--frames", frames, "--device", "cpu", *flags)
        return goexplore.inspect(out)["frames"] / cost.seconds  # type: ignore[no-any-return]


@click.command(help=__doc__)
@click.option("--frames", default="1M", help="Stable-Baselines3, which is steady, gets a fiftieth.")
def main(frames: str) -> None:
    count = parse_count(frames, "frames")
    with tempfile.TemporaryDirectory() as folder:
        source = goexplore.run(GAME, out=folder, until="score=400")
        first, ram = bare_speed(), own_speed(source, count)
        second, pixels, third = bare_speed(), own_speed(source, count, "--obs", "pixels"), bare_speed()
    baselines = {kind.__name__: round(baseline_speed(kind, count // 50)) for kind in (DummyVecEnv, SubprocVecEnv)}
    measured = {
        "frames": count,
        "bare_before_between_and_after": [round(first), round(second), round(third)],
        "ram": round(ram),
        "ram_share_of_bare": round(ram / statistics.mean([first, second]), 3),
        "pixels": round(pixels),
        "pixels_share_of_bare": round(pixels / statistics.mean([second, third]), 3),
        "stable_baselines3": baselines,
        "times_the_faster": round(pixels / max(baselines.values()), 2),
    }
    results.save("training_speed", measured)


if __name__ == "__main__":
    main()
