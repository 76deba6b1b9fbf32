"""How to make an environment: from what a user types to what a job stores, and back to the environment."""

import importlib
import json
import os
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import gymnasium
import numpy as np
from ale_py import ALEInterface, LoggerMode, roms
from gymnasium.envs.registration import EnvSpec, find_highest_version, load_env_creator
from numpy.typing import NDArray
from pydantic import BaseModel

from goexplore import registry
from goexplore.envs import is_atari
from goexplore.errors import GoExploreError
from goexplore.registration import LARGEST_SIZE, MAZE_LAYOUTS
from goexplore.registry import suggestion

# ALE has no single-player mode for these, and ends the whole process when it loads one.
MULTIPLAYER_ONLY = frozenset({"combat", "joust", "maze_craze", "warlords"})


def games() -> list[str]:
    return sorted(set(roms.get_all_rom_ids()) - MULTIPLAYER_ONLY)


def env_id(game: str) -> str:
    return f"ALE/{game.title().replace('_', '')}-v5"


@cache
def find_game(name: str) -> str:
    """The ROM that `montezuma_revenge`, `MontezumaRevenge` or `ALE/MontezumaRevenge-v5` names."""
    bare = re.sub(r"^ale/|-v5$", "", name.strip().lower())
    spellings = {rom.replace("_", ""): rom for rom in roms.get_all_rom_ids()}
    game = spellings.get(re.sub(r"'s\b|[\W_]", "", bare))
    if game in MULTIPLAYER_ONLY:
        raise GoExploreError(f"{game} needs two players, and ale-py cannot run it alone. Choose another game.")
    if game is None:
        raise GoExploreError(f"Unknown game {name!r}.{suggestion(bare, games())} `goexplore list envs` names them all.")
    return game


def action_count(env: str) -> int:
    return int(_spaces(env)[1].n)


def screen_shape(env: str) -> tuple[int, ...]:
    return tuple(_spaces(env)[0].shape[:2])


@cache
def _spaces(env: str) -> tuple[Any, Any]:
    game = make_stock(env)
    return game.observation_space, game.action_space


def make_stock(env: str, **options: Any) -> Any:
    """Gymnasium's own environment for a game, without ALE's banner."""
    ALEInterface.setLoggerMode(LoggerMode.Error)
    return gymnasium.make(env_id(find_game(env)), **options)


if TYPE_CHECKING:
    from archive.reader import JobRecord

FRAMES_PER_STEP = 4  # in Atari
MAX_EPISODE_STEPS = 27_000

Bytes = NDArray[np.uint8]
Factory = Callable[..., gymnasium.Env[Any, Any]]
Restoring = Literal["own", "family", "copy", "replay"]

TASKS = (
    f"goexplore/DeepSea-N-v0 and goexplore/Chain-N-v0 for N from 2 to {LARGEST_SIZE}, "
    f"goexplore/Maze-N-v0 and goexplore/NoisyMaze-N-v0 for N from 1 to {MAZE_LAYOUTS}, and goexplore/TwoArms-v0"
)

_REGISTERED_ON_IMPORT = {"minigrid-": "minigrid", "babyai-": "minigrid"}  # an id's beginning, and the package


class Recipe(BaseModel, frozen=True):
    id: str  # a Gymnasium id, MODULE:ID, FILE.py:FACTORY, or the name of a factory that was given from Python
    kwargs: dict[str, Any] = {}
    seed: int = 0  # of the reset from which trajectories start
    restoring: Restoring = "replay"  # outside Atari
    renders: bool = False  # to arrays, if its maker takes a `render_mode`

    @classmethod
    def of(cls, env: str | Factory, kwargs: Mapping[str, Any] | None = None, seed: int = 0) -> Self:
        try:
            stored = json.loads(json.dumps(kwargs or {}, allow_nan=False))
        except (TypeError, ValueError) as error:
            raise GoExploreError(f"An environment's arguments are stored as JSON: {error}. Use a factory.") from None
        recipe = cls(id=_identify(env), kwargs=stored, seed=seed)
        if recipe.is_atari and (kwargs or seed):
            name = f"env.{min(kwargs)}" if kwargs else "reset_seed"
            raise GoExploreError(f"Atari games are played as stock v5 has them, so {name} cannot be set.")
        return recipe

    @classmethod
    def of_job(cls, job: "JobRecord") -> Self:
        if conditions := job.counters.get("policy", {}).get("conditions"):
            return cls.model_validate(conditions["recipe"])
        settings = job.settings
        restoring: Restoring = job.counters.get("restoring") or "replay"
        return cls(id=job.env, kwargs=settings.get("env", {}), seed=settings.get("reset_seed", 0), restoring=restoring)

    @property
    def is_atari(self) -> bool:
        return is_atari(self.id)

    @property
    def frames_a_step(self) -> int:
        return FRAMES_PER_STEP if self.is_atari else 1

    @property
    def short_name(self) -> str:
        """For a folder."""
        return find_game(self.id) if self.is_atari else re.split("[:/]", self.id)[-1]

    def check(self) -> None:
        """Refuse a stored one that cannot be made here, and otherwise make it known to the workers."""
        if not self.is_atari:
            _identify(self.id)
            self.make().close()

    def drawn(self) -> Self:
        """One that can be drawn. It is restored by replay, as a window cannot be copied."""
        return self.model_copy(update={"renders": True, "restoring": "replay"})

    def make(self) -> Any:
        """Gymnasium's own environment."""
        if self.is_atari:
            return make_stock(self.id, render_mode="rgb_array" if self.renders else None, **self.kwargs)
        if self.renders:
            os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # or pygame looks for a screen and speakers
            os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
        maker, kwargs = self._maker(), dict(self.kwargs)
        is_spec = isinstance(maker, EnvSpec)
        try:
            takes = signature(_creator(maker) if is_spec else maker)
            if self.renders and any(
                p.name == "render_mode" or p.kind is p.VAR_KEYWORD for p in takes.parameters.values()
            ):
                kwargs["render_mode"] = "rgb_array"
            self._check_arguments(takes, (maker.kwargs if is_spec else {}) | kwargs, is_spec)
            env = gymnasium.make(maker, disable_env_checker=True, **kwargs) if is_spec else maker(**kwargs)
        except (gymnasium.error.Error, ImportError) as error:
            raise GoExploreError(f"Cannot make {self.id}: {error}") from error
        if not isinstance(env, gymnasium.Env):
            raise GoExploreError(f"{self.id} must return a gymnasium.Env, not {env!r:.60}.")
        return env

    def _check_arguments(self, takes: Any, kwargs: dict[str, Any], is_spec: bool) -> None:
        try:
            takes.bind(**{name: kwargs[name] for name in kwargs if not (is_spec and name == "max_episode_steps")})
        except TypeError as error:
            raise GoExploreError(f"Cannot make {self.id}: {error}. It takes {', '.join(takes.parameters)}.") from None

    def _maker(self) -> Any:
        if self.id in registry.shared or registry.is_file_reference(self.id) or self.id.startswith(registry.IN_MEMORY):
            return registry.load_reference(self.id)
        module, _, name = self.id.rpartition(":")
        if module:
            registry.require_trust(self.id)
        imported = _import(module) if module else None
        if registered := _registered(name):
            return gymnasium.registry[registered]
        if callable(factory := getattr(imported, name, None)):
            return factory
        raise _unknown(name)


def _identify(env: str | Factory) -> str:
    if not isinstance(env, str):
        if not callable(env):
            raise GoExploreError("Each worker makes its own environment, so give a function, as in lambda: MyEnv().")
        return registry.share(env)
    name = env.strip()
    if name.lower().endswith(".py"):
        raise GoExploreError(f"Name the function or class that makes the environment, as in {name}:make_env.")
    if ":" in name:
        return registry.absolute_reference(name)
    if not name.lower().startswith("ale/") and (registered := _registered(name)):
        spec = gymnasium.registry[registered]
        # A script may have registered it, and no worker runs that script.
        is_local = str(spec.entry_point).startswith("__main__:")
        registry.share(replace(spec, entry_point=_creator(spec)) if is_local else spec, registered)
        return registered
    if not name.lower().startswith("ale/") and re.search(r"/|-v[0-46-9]$", name):
        raise _unknown(name)
    try:
        return env_id(find_game(name))
    except GoExploreError:
        if (version := find_highest_version(None, name)) is None:
            raise
        return _identify(f"{name}-v{version}")


def _registered(name: str) -> str | None:
    """The id, in its own letter case."""
    for beginning, package in _REGISTERED_ON_IMPORT.items():
        if name.lower().startswith(beginning):
            _import(package)
    return name if name in gymnasium.registry else {each.lower(): each for each in gymnasium.registry}.get(name.lower())


def _creator(spec: Any) -> Any:
    return spec.entry_point if callable(spec.entry_point) else load_env_creator(spec.entry_point)


def _import(module: str) -> object:
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise GoExploreError(f"Cannot import {module}: {error}. Install it first.") from None


def _unknown(name: str) -> GoExploreError:
    is_task = name.lower().startswith("goexplore/")
    hint = f" There are {TASKS}." if is_task else registry.suggestion(name, gymnasium.registry)
    return GoExploreError(f"Unknown environment {name!r:.80}.{hint or ' If a package registers it, give MODULE:ID.'}")
