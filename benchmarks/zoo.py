"""Stable-Baselines3's PPO as a peer, with the settings that RL Baselines3 Zoo publishes for each task."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium.wrappers import FilterObservation, FlattenObservation
from stable_baselines3 import PPO
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

_TO_ZERO = partial(LinearSchedule, end=0, end_fraction=1)
_WIDE = {"log_std_init": -2, "ortho_init": False, "activation_fn": torch.nn.ReLU, "net_arch": [256, 256]}
RAW = {"norm_obs": False, "norm_reward": False}
_COLUMNS = "n_envs", "n_steps", "batch_size", "n_epochs", "gamma", "gae_lambda", "learning_rate", "clip_range"


def _row(*values: Any, **others: Any) -> dict[str, Any]:
    return dict(zip(_COLUMNS, values, strict=True)) | others


# By a part of the task's id. They are from the zoo's hyperparams/ppo.yml, where some are for a task's earlier version.
SETTINGS = {
    "MiniGrid": _row(8, 128, 64, 10, 0.99, 0.95, 2.5e-4, 0.2),
    "CartPole": _row(8, 32, 256, 20, 0.98, 0.8, _TO_ZERO(1e-3), _TO_ZERO(0.2), **RAW),
    "MountainCar-": _row(16, 16, 64, 4, 0.99, 0.98, 3e-4, 0.2),
    "Acrobot": _row(16, 256, 64, 4, 0.99, 0.94, 3e-4, 0.2),
    "LunarLander": _row(16, 1024, 64, 4, 0.999, 0.98, 3e-4, 0.2, ent_coef=0.01, **RAW),
    "InvertedPendulum": _row(1, 32, 64, 5, 0.999, 0.9, 2.22425e-4, 0.4)
    | {"ent_coef": 1.37976e-7, "max_grad_norm": 0.3, "vf_coef": 0.19816},
    "Pendulum": _row(4, 1024, 64, 10, 0.9, 0.95, 1e-3, 0.2, use_sde=True, sde_sample_freq=4, **RAW),
    "MountainCarContinuous": _row(1, 8, 256, 10, 0.9999, 0.9, 7.77e-5, 0.1, use_sde=True)
    | {"ent_coef": 0.00429, "max_grad_norm": 5, "vf_coef": 0.19}
    | {"policy_kwargs": {"log_std_init": -3.29, "ortho_init": False}},
    "Hopper": _row(1, 512, 32, 5, 0.999, 0.99, 9.80828e-5, 0.2, policy_kwargs=_WIDE)
    | {"ent_coef": 0.00229519, "max_grad_norm": 0.7, "vf_coef": 0.835671},
    "Reacher": _row(1, 512, 32, 5, 0.9, 1.0, 1.04019e-4, 0.3)
    | {"ent_coef": 7.52585e-8, "max_grad_norm": 0.9, "vf_coef": 0.950368},
}
# Elsewhere it has the library's defaults and normalised rewards. The rollout of 2,048 steps is shared out, for speed.
_ELSEWHERE: dict[str, Any] = {"n_envs": 8, "n_steps": 256, "norm_obs": False}


def make_flat(env_id: str) -> gymnasium.Env[Any, Any]:
    """Its observation is one vector, without any text."""
    env = gymnasium.make(env_id)
    if "MiniGrid" in env_id:
        env = FilterObservation(env, ["image", "direction"])
    return env if len(env.observation_space.shape or ()) == 1 and _is_box(env) else FlattenObservation(env)


def _is_box(env: gymnasium.Env[Any, Any]) -> bool:
    return isinstance(env.observation_space, gymnasium.spaces.Box)


def make_ppo(env_id: str, seed: int, settings: dict[str, Any] | None = None) -> PPO:
    published = (row for name, row in SETTINGS.items() if name in env_id)
    chosen = dict(settings or next(published, _ELSEWHERE))
    envs: Any = DummyVecEnv([partial(make_flat, env_id)] * chosen.pop("n_envs"))
    normalised = {name: chosen.pop(name, True) for name in RAW}
    if any(normalised.values()):
        envs = VecNormalize(envs, gamma=chosen.get("gamma", 0.99), **normalised)
    return PPO("MlpPolicy", envs, seed=seed, device="cpu", **chosen)


def saved_policy(model: PPO, folder: Path, is_deterministic: bool) -> Callable[[Any], Any]:
    """From a batch of observations to their actions, by way of the model's file."""
    folder.mkdir(parents=True, exist_ok=True)
    model.save(folder / "model.zip")
    return policy_of(PPO.load(folder / "model.zip", device="cpu"), model.get_vec_normalize_env(), is_deterministic)


def policy_of(model: PPO, normaliser: VecNormalize | None, is_deterministic: bool) -> Callable[[Any], Any]:
    def act(observations: Any) -> Any:
        seen = normaliser.normalize_obs(observations) if normaliser else observations
        return model.predict(seen, deterministic=is_deterministic)[0]

    return act


def play(env_id: str, act: Callable[[Any], Any], seeds: range) -> tuple[list[float], list[bool | None]]:
    """The score of an episode on each seed, and what its last `info` says about success."""
    envs = [make_flat(env_id) for _ in seeds]
    playing = {number: envs[number].reset(seed=seed)[0] for number, seed in enumerate(seeds)}
    scores = [0.0] * len(envs)
    reports: list[bool | None] = [None] * len(envs)
    while playing:
        for number, action in zip(list(playing), act(np.array(list(playing.values()))), strict=True):
            playing[number], reward, terminated, truncated, info = envs[number].step(action)
            scores[number] += float(reward)
            if terminated or truncated:
                reports[number] = info.get("is_success", info.get("success"))
                del playing[number]
    return scores, reports
