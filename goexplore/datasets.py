"""Demonstrations as a Minari dataset."""

import os
import re
import string
import tempfile
import warnings
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from archive import credentials
from goexplore import registry
from goexplore.demonstrations import Demonstration
from goexplore.envs.simulator import stock_simulator
from goexplore.errors import GoExploreError
from goexplore.playback import play

_LONGEST_TEXT = 10_000


def check_dataset(folder: Path) -> None:
    """The folder's name is the dataset's id, and its parent is what Minari calls MINARI_DATASETS_PATH."""
    if not re.fullmatch(r"[\w-]+-v\d+", folder.name, re.ASCII):
        raise GoExploreError(f"A Minari dataset is a folder with a name such as my-run-v0, not {folder.name!r}.")
    if os.path.lexists(folder):
        raise GoExploreError(f"{folder} exists already. Choose another name.")


def write_minari(trajectories: Sequence[Demonstration], folder: Path) -> None:
    try:
        import h5py  # noqa: F401 (Minari would miss it only once every episode had been played)
        import minari
    except ImportError:
        raise GoExploreError("Minari is not installed. In goexplore's folder, run: pip install '.[minari]'") from None

    name = registry.relative_reference(trajectories[0].env, folder)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=folder.parent.resolve()) as draft,
        patch.dict(os.environ, MINARI_DATASETS_PATH=draft),
        warnings.catch_warnings(action="ignore", category=UserWarning),  # that no author is named
    ):
        simulator = stock_simulator(trajectories[0].env_spec, obs_type="rgb")
        env = simulator.layers[0]
        space = _storable(env.observation_space)
        is_recoverable = env.spec and isinstance(env.spec.entry_point, str) and space is env.observation_space
        dataset = minari.create_dataset_from_buffers(
            folder.name,
            [],
            env=_without_secrets(env.spec) if is_recoverable else None,
            observation_space=space,
            action_space=env.action_space,
            algorithm_name="Go-Explore",
            description=f"Deterministic trajectories of {name}, found by goexplore.",
            jpeg_encoding=False,
        )
        for trajectory in trajectories:  # one at a time: an Atari episode takes 100 kB a step
            dataset.update_dataset_from_buffer([minari.data_collector.EpisodeBuffer(**_episode(space, trajectory))])
        Path(draft, folder.name).rename(folder)


def _without_secrets(spec: EnvSpec) -> EnvSpec:
    """Minari stores the arguments of the environment and its wrappers. Its `recover_environment` takes others."""

    def hidden(kwargs: dict[str, Any] | None) -> Any:
        return credentials.hide(credentials.conceal(kwargs))

    wrappers = tuple(replace(each, kwargs=hidden(each.kwargs)) for each in spec.additional_wrappers)
    return replace(spec, kwargs=hidden(spec.kwargs), additional_wrappers=wrappers)


def _storable(space: Any) -> Any:
    """Minari knows only Gymnasium's own spaces. Another that holds text, as MiniGrid's mission does, becomes Text."""
    if isinstance(space, spaces.Dict) and any(_storable(inner) is not inner for inner in space.values()):
        return spaces.Dict({key: _storable(inner) for key, inner in space.items()})
    is_known = type(space).__module__.startswith("gymnasium.")
    return space if is_known else spaces.Text(_LONGEST_TEXT, charset=string.printable)


def _stacked(space: Any, items: Sequence[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _stacked(inner, [item[key] for item in items]) for key, inner in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(_stacked, space, zip(*items, strict=True)))
    return list(items) if isinstance(space, spaces.Text) else np.array(items, space.dtype)


def _episode(space: Any, trajectory: Demonstration) -> dict[str, Any]:
    """One that does not terminate counts as truncated."""
    simulator = stock_simulator(trajectory.env_spec, obs_type="rgb")
    observations = [deepcopy(simulator.observation)]
    rewards = []
    for step in play(simulator, trajectory.actions):
        rewards.append(step.reward)
        observations.append(deepcopy(simulator.observation))
    before_the_last = [False] * (len(rewards) - 1)
    return {
        "seed": trajectory.seed,
        "observations": _stacked(space, observations),
        "actions": _stacked(simulator.layers[0].action_space, list(map(simulator.controls.to_env, trajectory.actions))),
        "rewards": rewards,
        "terminations": [*before_the_last, simulator.has_terminated],
        "truncations": [*before_the_last, not simulator.has_terminated],
    }
