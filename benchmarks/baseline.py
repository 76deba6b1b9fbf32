"""The speed of Stable-Baselines3 on Montezuma's pixels."""

import time
from typing import Any

import gymnasium
from stable_baselines3.common.atari_wrappers import WarpFrame
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack

from benchmarks.harness import MONTEZUMA, Bench
from goexplore.envs.games import make_stock

FRAMES_A_STEP, STACKED = 4, 4


def small_screens(height: int = 84, width: int = 84) -> gymnasium.Env[Any, Any]:
    return WarpFrame(make_stock(MONTEZUMA), width=width, height=height)


def baseline_speeds(
    bench: Bench, algorithm: Any, makers: list[Any], warm_up_steps: int, steps: int, **arguments: Any
) -> dict[str, int]:
    """Frames a second with each of its two vector environments. Its start-up is left out, in its favour."""
    speeds = {}
    for kind in bench.some([DummyVecEnv, SubprocVecEnv]):
        envs = VecFrameStack(kind(makers), STACKED)
        model = algorithm("CnnPolicy", envs, device="cpu", **arguments)
        model.learn(warm_up_steps)
        steps_before = model.num_timesteps
        began = time.perf_counter()
        model.learn(steps, reset_num_timesteps=False)
        seconds = time.perf_counter() - began
        envs.close()
        speeds[kind.__name__] = round((model.num_timesteps - steps_before) * FRAMES_A_STEP / seconds)
    return speeds
