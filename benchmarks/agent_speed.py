"""`train` beside Stable-Baselines3 on Atari's pixels, and what each bonus costs. Run it on a quiet machine."""

from functools import partial
from statistics import fmean
from typing import Any

import gymnasium
import stable_baselines3
import torch
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

import goexplore
from benchmarks.baseline import FRAMES_A_STEP, baseline_speeds, small_screens
from benchmarks.harness import MONTEZUMA, Bench, Result, command
from benchmarks.timing import logged_speed, timing_calls
from goexplore.agents.bonuses.base import find_bonus
from goexplore.agents.encoders import PixelEncoder
from goexplore.policies.preprocessing import Preprocessor

LEARNERS = ("ppo", "dqn")
BONUSES = {
    "pixels": ("count", "simhash", "learned-hash", "cts", "pixelcnn", "rnd", "icm", "icm-pixels"),
    "ram": ("count", "simhash", "learned-hash", "rnd", "icm", "icm-pixels"),
}
NUM_ENVS, NUM_STEPS = 32, 32  # the defaults of `train`
# The rollouts that are timed, after a first one that is not.
OWN_ROLLOUTS, BASELINE_ROLLOUTS, BONUS_ROLLOUTS = 9, 3, 3

_STACK_SHAPE = Preprocessor(obs="pixels").stack_shape


class SameLayers(BaseFeaturesExtractor):
    """Those of `train`, run as Stable-Baselines3 runs any: in float32, with channels first."""

    def __init__(self, space: gymnasium.Space[Any]) -> None:
        encoder = PixelEncoder(_STACK_SHAPE)
        width = encoder.width
        super().__init__(space, width)
        self.layers = nn.Sequential(
            encoder.convolutions, nn.Flatten(), encoder.linear, nn.LayerNorm(width), nn.ReLU(),
            nn.Linear(width, width), nn.ReLU(),
        )  # fmt: skip

    def forward(self, frames: torch.Tensor) -> Any:
        return self.layers(frames)


def same_work(learner: str, settings: Result) -> Result:
    """The arguments with which Stable-Baselines3 makes the updates of a job that has these settings."""
    steps = settings["num_envs"] * settings["num_steps"]
    if learner == "ppo":
        batch_size = steps // settings["num_minibatches"]
        return {"n_steps": settings["num_steps"], "batch_size": batch_size, "n_epochs": settings["n_epochs"]}
    return {
        "train_freq": settings["num_steps"],
        "gradient_steps": round(steps * settings["replay_ratio"] / settings["batch_size"]),
        "batch_size": settings["batch_size"],
        "n_steps": settings["n_steps"],
        "buffer_size": 20_000,
        "learning_starts": 0,
    }


def train(bench: Bench, agent: str, obs: str, rollouts: int, workers: int | None) -> Result:
    """Returns the job's settings."""
    num_envs, num_steps = bench.shrink((NUM_ENVS, NUM_STEPS), to=(1, 16))
    settings = {"agent": agent, "obs": obs, "encoder": "cnn", "num_envs": num_envs, "num_steps": num_steps}
    frames = (1 + bench.shrink(rollouts, to=1)) * num_envs * num_steps * FRAMES_A_STEP
    goexplore.train(MONTEZUMA, out=bench.folder, frames=frames, workers=workers, device="cpu", settings=settings)
    return dict(goexplore.inspect(bench.folder)["settings"])


def speeds(bench: Bench, learner: str) -> Result:
    settings = train(bench, learner, "pixels", OWN_ROLLOUTS, bench.workers)
    own = logged_speed(bench.folder)
    steps = settings["num_envs"] * settings["num_steps"]
    theirs = baseline_speeds(
        bench,
        getattr(stable_baselines3, learner.upper()),
        [partial(small_screens, *_STACK_SHAPE[1:])] * settings["num_envs"],
        warm_up_steps=steps,
        steps=bench.shrink(BASELINE_ROLLOUTS, to=1) * steps,
        policy_kwargs={"features_extractor_class": SameLayers, "net_arch": []},
        **same_work(learner, settings),
    )
    return {"own": own, **theirs, "times_the_faster": round(own / max(theirs.values()), 2)}


def microseconds_a_frame(bench: Bench, bonus: str, obs: str) -> float:
    """To compute a bonus and to update it, on one core."""
    with timing_calls((find_bonus(bonus), "visit")) as calls:
        settings = train(bench, bonus, obs, BONUS_ROLLOUTS, workers=0)
    frames: int = settings["num_envs"] * settings["num_steps"] * FRAMES_A_STEP
    return round(fmean(call.processor_seconds for call in calls[1:]) / frames * 1e6, 1)


def measure(bench: Bench) -> Result:
    measured = {learner: speeds(bench.within(learner), learner) for learner in LEARNERS}
    for obs in bench.some(BONUSES):
        measured[f"microseconds_{obs}"] = {
            bonus: microseconds_a_frame(bench.within(f"{bonus}-{obs}"), bonus, obs)
            for bonus in bench.some(BONUSES[obs])
        }
    return measured


main = command(__doc__, "agents", {"speed": measure})

if __name__ == "__main__":
    main()
