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
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack

import goexplore
from benchmarks import results
from benchmarks.speed import GAME, bare_speed
from goexplore.agents.encoders import PixelEncoder
from goexplore.envs.games import make_stock
from goexplore.envs.spec import FRAMES_PER_STEP
from goexplore.policies.preprocessing import Preprocessor
from goexplore.units import parse_count
from robustify.settings import RobustifySettings

_ENVS = 32
_PIXELS, _SETTINGS = Preprocessor(obs="pixels"), RobustifySettings()


class SameLayers(BaseFeaturesExtractor):
    """Phase 2's layers, run as Stable-Baselines3 runs any: in float32, with channels first."""

    def __init__(self, space: gymnasium.Space[Any]) -> None:
        encoder = PixelEncoder(_PIXELS.stack_shape)
        super().__init__(space, encoder.width)
        width, nn = encoder.width, torch.nn
        self.layers = nn.Sequential(
            encoder.convolutions, nn.Flatten(), encoder.linear, nn.LayerNorm(width), nn.ReLU(),
            nn.Linear(width, width), nn.ReLU(),
        )  # fmt: skip

    def forward(self, frames: torch.Tensor) -> Any:
        return self.layers(frames)


def small_screens() -> gymnasium.Env[Any, Any]:
    space = gymnasium.spaces.Box(0, 255, (1, *_PIXELS.stack_shape[1:]), dtype="uint8")  # type: ignore[arg-type]
    return gymnasium.wrappers.TransformObservation(make_stock(GAME), lambda rgb: _PIXELS.frame(rgb)[None], space)


def baseline_speed(kind: type[DummyVecEnv | SubprocVecEnv], frames: int) -> float:
    """Its start-up is left out, in its favour."""
    envs = VecFrameStack(kind([small_screens] * _ENVS), _PIXELS.stack_shape[0], channels_order="first")
    learner = PPO(
        "CnnPolicy",
        envs,
        n_steps=_SETTINGS.num_steps,
        batch_size=_ENVS * _SETTINGS.num_steps // _SETTINGS.num_minibatches,
        n_epochs=_SETTINGS.n_epochs,
        policy_kwargs={"features_extractor_class": SameLayers, "net_arch": []},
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
@click.option("--frames", default="1M", help="From RAM. Pixels get half, and Stable-Baselines3, which is steady, 5%.")
def main(frames: str) -> None:
    count = parse_count(frames, "frames")
    with tempfile.TemporaryDirectory() as folder:
        source = goexplore.run(GAME, out=folder, until="score=400")
        before, ram, after = bare_speed(), own_speed(source, count), bare_speed()
        pixels = own_speed(source, count // 2, "--obs", "pixels", "--set", f"num_envs={_ENVS}")
    baselines = {kind.__name__: round(baseline_speed(kind, count // 20)) for kind in (DummyVecEnv, SubprocVecEnv)}
    measured = {
        "frames": count,
        "bare_before_and_after": [round(before), round(after)],
        "ram": round(ram),
        "share_of_bare": round(ram / statistics.mean([before, after]), 3),
        "pixels": round(pixels),
        "stable_baselines3": baselines,
        "times_the_faster": round(pixels / max(baselines.values()), 2),
    }
    results.save("training_speed", measured)


if __name__ == "__main__":
    main()
