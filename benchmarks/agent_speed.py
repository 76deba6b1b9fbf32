"""`train` beside Stable-Baselines3 on Atari's pixels, and what each bonus costs. Run it on a quiet machine.

It needs `pip install stable-baselines3`.
"""

import tempfile
import time
from functools import partial
from typing import Any

import click
import gymnasium
import stable_baselines3
import torch
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import goexplore
from benchmarks import results
from benchmarks.speed import GAME
from goexplore.agents.agent import Agent, make_bonus
from goexplore.agents.bonuses.base import Transitions
from goexplore.agents.catalogue import BONUSES
from goexplore.agents.encoders import PixelEncoder
from goexplore.agents.networks import as_tensors
from goexplore.agents.settings import TrainSettings
from goexplore.api.plans import plan_training
from goexplore.envs.games import make_stock
from goexplore.envs.spec import FRAMES_PER_STEP
from goexplore.policies.preprocessing import Preprocessor
from goexplore.training.collector import Collector
from goexplore.training.device import CPU, torch_threads
from goexplore.training.job import make_env

_PIXELS, _SETTINGS = Preprocessor(obs="pixels"), TrainSettings()
_ROLLOUT_STEPS = _SETTINGS.num_envs * _SETTINGS.num_steps
_ROLLOUT_FRAMES = _ROLLOUT_STEPS * FRAMES_PER_STEP

SAME_WORK: dict[str, dict[str, Any]] = {
    "ppo": {
        "n_steps": _SETTINGS.num_steps,
        "batch_size": _ROLLOUT_STEPS // _SETTINGS.num_minibatches,
        "n_epochs": _SETTINGS.n_epochs,
    },
    "dqn": {
        "train_freq": _SETTINGS.num_steps,
        "gradient_steps": round(_ROLLOUT_STEPS * _SETTINGS.replay_ratio / _SETTINGS.batch_size),
        "batch_size": _SETTINGS.batch_size,
        "n_steps": _SETTINGS.n_steps,
        "buffer_size": 20_000,
        "learning_starts": 0,
    },
}


class SameLayers(BaseFeaturesExtractor):
    """Those of `train`, run as Stable-Baselines3 runs any: in float32, with channels first."""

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
    space = gymnasium.spaces.Box(0, 255, (1, *_PIXELS.stack_shape[1:]), dtype="uint8")
    return gymnasium.wrappers.TransformObservation(make_stock(GAME), lambda rgb: _PIXELS.frame(rgb)[None], space)


def baseline_speed(learner: str, kind: type[DummyVecEnv | SubprocVecEnv], rollouts: int) -> int:
    """Frames a second, after the first rollout."""
    envs = VecFrameStack(kind([small_screens] * _SETTINGS.num_envs), 4, channels_order="first")
    network = {"features_extractor_class": SameLayers, "net_arch": []}
    make = getattr(stable_baselines3, learner.upper())
    model = make("CnnPolicy", envs, policy_kwargs=network, device="cpu", **SAME_WORK[learner])
    model.learn(_ROLLOUT_STEPS)
    began = time.perf_counter()
    model.learn(rollouts * _ROLLOUT_STEPS, reset_num_timesteps=False)
    seconds = time.perf_counter() - began
    envs.close()
    return round((model.num_timesteps - _ROLLOUT_STEPS) * FRAMES_PER_STEP / seconds)


def own_speed(learner: str, rollouts: int) -> int:
    """Frames a second between the first rollout and the last, as the job's TensorBoard log has them."""
    with tempfile.TemporaryDirectory() as out:
        settings = {"agent": learner, "obs": "pixels", "encoder": "cnn"}
        goexplore.train(GAME, out=out, frames=(rollouts + 1) * _ROLLOUT_FRAMES, device="cpu", settings=settings)
        points = EventAccumulator(f"{out}/tensorboard").Reload().Scalars("score/episodes")
    first = next(point for point in points if point.step)
    return round((points[-1].step - first.step) / (points[-1].wall_time - first.wall_time))


def bonus_costs(obs: str) -> dict[str, float]:
    """Microseconds a frame on one core, paying and learning, over rollouts 2 to 4 of random play."""
    spec, settings = plan_training(GAME, {"agent": "count", "obs": obs, "encoder": "cnn"}, "cpu", print)
    params, rollouts, costs = Agent(spec.spaces, settings, CPU).actor_params(), [], {}
    collector = Collector(spec, partial(make_env, spec, settings))
    for number in range(4):
        seen = as_tensors(collector.collect(params, range(settings.num_envs), settings.num_steps, None, [number]).batch)
        fields = (seen.obs.frames[:, :, -1], seen.actions, seen.next_frames, seen.cells)
        rollouts.append(Transitions(*(field.flatten(0, 1) for field in fields)))
    for name in (name for name, entry in BONUSES.items() if obs in entry.observations):
        bonus, generator = make_bonus(spec.spaces, TrainSettings.parse({"agent": name, "obs": obs})), torch.Generator()
        with torch_threads(1):
            bonus.visit(rollouts[0], generator)
            began = time.perf_counter()
            for transitions in rollouts[1:]:
                bonus.visit(transitions, generator)
        costs[name] = round((time.perf_counter() - began) / (3 * _ROLLOUT_FRAMES) * 1e6, 1)
    return costs


@click.command(help=__doc__)
@click.option("--rollouts", default=3, help="Of 4,096 frames, for Stable-Baselines3. `train` gets three times as many.")
def main(rollouts: int) -> None:
    measured: dict[str, Any] = {}
    for learner in SAME_WORK:
        own = own_speed(learner, 3 * rollouts)
        theirs = {kind.__name__: baseline_speed(learner, kind, rollouts) for kind in (DummyVecEnv, SubprocVecEnv)}
        measured[learner] = {"own": own, **theirs, "times_the_faster": round(own / max(theirs.values()), 2)}
    results.save("agents/speed", measured | {f"microseconds_{obs}": bonus_costs(obs) for obs in ("pixels", "ram")})


if __name__ == "__main__":
    main()
