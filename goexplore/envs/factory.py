"""Making a user's environment from its name and arguments, and saying what is wrong when that fails."""

import importlib
import os
import sys
from collections.abc import Mapping
from importlib.machinery import PathFinder
from inspect import isclass, signature
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from archive import credentials
from goexplore import registry
from goexplore.envs.games import v5_of
from goexplore.errors import GoExploreError, refuse_own_name, users_frames
from goexplore.registration import LARGEST_SIZE, MAZE_LAYOUTS
from goexplore.units import parse_number

TASKS = (
    f"goexplore/DeepSea-N-v0 and goexplore/Chain-N-v0 for N from 2 to {LARGEST_SIZE}, "
    f"goexplore/Maze-N-v0 and goexplore/NoisyMaze-N-v0 for N from 1 to {MAZE_LAYOUTS}, goexplore/TwoArms-v0, "
    "and goexplore/MyWayHome-Dense-v0, -Sparse-v0 and -VerySparse-v0"
)
TRUTH = dict.fromkeys(("true", "yes", "y", "on"), True) | dict.fromkeys(("false", "no", "n", "off"), False)

# Packages, and how the ids begin that importing them registers.
_REGISTERED_ON_IMPORT = {
    "minigrid": ("minigrid-", "babyai-"),
    "gymnasium_robotics": ("pointmaze_", "antmaze_", "fetch", "adroithand"),
    "vizdoom.gymnasium_wrapper": ("vizdoom",),
}
_ROBOTS_MUJOCO = "gymnasium-robotics failed a check of its own. If MuJoCo is 3.12 or later, pip install 'mujoco<3.12'."
_SIMPLE_TYPES: dict[str, type] = {"bool": bool, "int": int, "float": float, "str": str}
_FOR_GYMNASIUM = {"max_episode_steps": 0}  # what `gymnasium.make` itself takes, with a value of the right type


def make(name: str, given: Mapping[str, Any], renders: bool) -> Any:
    if renders:
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # or pygame looks for a screen and speakers
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    maker = _maker(name)
    try:
        kwargs = _arguments(name, maker, credentials.reveal(dict(given)), renders)
        env = (
            gymnasium.make(maker, disable_env_checker=True, **kwargs) if isinstance(maker, EnvSpec) else maker(**kwargs)
        )
    except (gymnasium.error.Error, ImportError) as error:
        raise GoExploreError(f"Cannot make {name}: {credentials.scrub(str(error))}") from error
    except Exception as error:
        if isinstance(error, AssertionError) and str(getattr(maker, "entry_point", "")).startswith(
            "gymnasium_robotics."
        ):
            raise GoExploreError(f"Cannot make {name}: {_ROBOTS_MUJOCO}") from error
        if isinstance(error, GoExploreError) or not given:
            raise
        arguments = " ".join(f"env.{key}={value!r:.40}" for key, value in credentials.hide(dict(given)).items())
        cause = f"{type(error).__name__}: {credentials.scrub(str(error)).partition(chr(10))[0]:.200}"
        place = "".join(f" ({frame.f_code.co_filename}, line {line})" for frame, line in users_frames(error)[-1:])
        raise GoExploreError(f"Cannot make {name} with {arguments}. Check those arguments.\n{cause}{place}") from error
    _refuse_other_objects(name, env)
    core = env.unwrapped
    if core.render_mode == "human" and "render_mode" not in given:  # each copy would open a window, and wait for it
        core.render_mode = "rgb_array" if "rgb_array" in core.metadata.get("render_modes", ()) else None
    return env


def _arguments(name: str, maker: Any, given: Mapping[str, Any], renders: bool) -> dict[str, Any]:
    """Refuses those that the maker does not take."""
    takes = signature(creator(maker))
    kwargs = dict(given)
    has_any_keyword = any(each.kind is each.VAR_KEYWORD for each in takes.parameters.values())
    if renders and ("render_mode" in takes.parameters or has_any_keyword):
        kwargs["render_mode"] = "rgb_array"
    passed = kwargs
    if isinstance(maker, EnvSpec):
        passed = {key: value for key, value in (maker.kwargs | kwargs).items() if key not in _FOR_GYMNASIUM}
    try:
        takes.bind(**passed)
    except TypeError as error:
        offered = ", ".join(takes.parameters) or "no arguments"
        raise GoExploreError(f"Cannot make {name}: {error}. It takes {offered}.") from None
    return kwargs


def typed_arguments(name: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Text is read as what the argument's default is: `no` as False, and `100k` as a number."""
    typed = dict(given)
    texts = {key: value for key, value in given.items() if isinstance(value, str)}
    kinds = argument_types(name) if texts else {}
    for key, text in texts.items():
        if kinds.get(key) is bool:
            if text.strip().lower() not in TRUTH:
                raise GoExploreError(f"env.{key} takes true or false, not {text!r:.40}.")
            typed[key] = TRUTH[text.strip().lower()]
        elif kinds.get(key) in (int, float) and (number := parse_number(text)) is not None:
            typed[key] = number
    return typed


def argument_types(name: str) -> dict[str, type]:
    """As far as defaults and annotations tell. A class may pass its arguments on to its bases."""
    maker = _maker(name)
    kinds: dict[str, type] = {}
    try:
        made_by = creator(maker)
    except (gymnasium.error.Error, ImportError):  # making it will say so
        return kinds
    if isinstance(maker, EnvSpec):
        kinds |= {key: type(value) for key, value in (_FOR_GYMNASIUM | maker.kwargs).items() if value is not None}
    bases = reversed(made_by.__mro__[:-1]) if isclass(made_by) else ()
    for function in [vars(base)["__init__"] for base in bases if "__init__" in vars(base)] or [made_by]:
        for key, each in signature(function).parameters.items():
            annotated = str(getattr(each.annotation, "__name__", each.annotation)).removesuffix(" | None")
            if isinstance(each.default, bool | int | float | str):
                kinds[key] = type(each.default)
            elif annotated in _SIMPLE_TYPES:
                kinds[key] = _SIMPLE_TYPES[annotated]
    return kinds


def registered(name: str) -> str | None:
    """The id, in its own letter case."""
    for package, beginnings in _REGISTERED_ON_IMPORT.items():
        if name not in gymnasium.registry and name.lower().startswith(beginnings):
            _import(package)
    return name if name in gymnasium.registry else {each.lower(): each for each in gymnasium.registry}.get(name.lower())


def creator(maker: Any) -> Any:
    if not isinstance(maker, EnvSpec):
        return maker
    return maker.entry_point if callable(maker.entry_point) else load_env_creator(str(maker.entry_point))


def unknown(name: str) -> GoExploreError:
    if v5 := v5_of(name):
        return GoExploreError(f"Unknown environment {name!r:.80}. Use {v5}, the present id of that game.")
    is_task = name.lower().startswith("goexplore/")
    hint = f" There are {TASKS}." if is_task else registry.suggestion(name, gymnasium.registry)
    otherwise = " If a package or a file registers it, give MODULE:ID or FILE.py:ID."
    return GoExploreError(f"Unknown environment {name!r:.80}.{hint or otherwise}")


def refuse_bare_module(name: str) -> None:
    if name.isidentifier() and (found := PathFinder.find_spec(name, [str(Path.cwd())])) and found.origin:
        raise GoExploreError(f"Name the function or class that makes the environment, as in {name}:make_env.")


def _maker(name: str) -> Any:
    if name in registry.shared or registry.is_file_reference(name) or name.startswith(registry.IN_MEMORY):
        return registry.load_reference(name)
    module, _, attribute = name.rpartition(":")
    if module:
        registry.require_trust(name)
    imported = _import(module) if module else None
    if found := registered(attribute):
        return gymnasium.registry[found]
    if callable(function := getattr(imported, attribute, None)):
        return function
    raise unknown(attribute)


def _import(module: str) -> object:
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)
    if Path(f"{module}.py").is_file() and not all(map(str.isidentifier, module.split("."))):
        raise GoExploreError(f"{module} is no module's name. For that file, give {module}.py:NAME.")
    refuse_own_name(module.partition(".")[0], Path.cwd())
    try:
        with registry.importing_from(Path.cwd()):
            return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise GoExploreError(f"Cannot import {module}: {error}. Install it first.") from None


def _refuse_other_objects(name: str, env: object) -> None:
    if isinstance(env, gymnasium.Env):
        for space in ("observation_space", "action_space"):
            if not isinstance(found := getattr(env, space, None), gymnasium.Space):
                raise GoExploreError(
                    f"{name} needs an {space} from gymnasium.spaces, not {found!r:.60}. Set it in __init__."
                )
    elif any(kind.__module__.partition(".")[0] == "gym" for kind in type(env).__mro__):
        raise GoExploreError(f"{name} is an environment of the old `gym` package. {registry.PORTING}")
    elif hasattr(env, "num_envs"):
        raise GoExploreError(
            f"{name} gives a vector environment. Return a single one: a job makes as many as it needs."
        )
    elif hasattr(env, "step") and hasattr(env, "reset"):
        raise GoExploreError(f"{name} is no gymnasium.Env, and may follow the old Gym API. {registry.PORTING}")
    else:
        raise GoExploreError(f"{name} must return a gymnasium.Env, not {env!r:.60}.")
