"""State cells: where different places look alike, the environment's own attributes tell them apart."""

import dis
import json
import os
import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, pairwise
from numbers import Integral
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from goexplore.cells.base import Description, digest, read_features
from goexplore.cells.observation import ObservationCells
from goexplore.cells.resets import renewed_by_reset
from goexplore.envs.generators import DESCRIPTIONS, can_be_read
from goexplore.envs.gym import GymSimulator
from goexplore.envs.observations import Part, fingerprint
from goexplore.envs.pace import pace_of
from goexplore.envs.simulator import GameState
from goexplore.envs.spec import EnvSpec

_EPISODES, _STEPS = 6, 60  # of random play, in which attributes are watched
_MOST_ITEMS, _MOST_FEATURES, _LONGEST_TEXT = 32, 4, 40
_VALUES_OF_A_TALLY = 5
_NO_STATE = DESCRIPTIONS | {"_np_random", "_np_random_seed", "render_mode", "render_size", "window", "screen", "clock"}


class StateCells:
    def __init__(self, observation_cells: ObservationCells, attributes: Sequence[str]) -> None:
        self._seen, self._paths = observation_cells, {name: name.split(".") for name in attributes}

    def identify(self, state: GameState) -> tuple[Any, ...]:
        env = state.env
        return self._seen.identify(state), *(_read(env, path) for path in self._paths.values())

    def describe(self, identity: tuple[Any, ...], state: GameState) -> Description:
        seen, values = self._seen.describe(identity[0], state), identity[1:]
        features = dict(read_features(seen.features))
        for name, value in zip(self._paths, values, strict=True):
            features |= _features(name.replace(".", "_").lstrip("_"), value)
        text = json.dumps(features, separators=(",", ":"))
        return seen._replace(key=digest(seen.key + repr(values).encode()), features=text)


def _read(thing: Any, path: Sequence[str]) -> Any:
    for name in path:
        thing = getattr(thing, name, None)
    return _plain(thing)


def _plain(value: Any) -> Any:
    """What is discrete in a value, in a form that is the same in every process. None if nothing is."""
    if value is None or type(value) in (int, str):
        return value
    if not can_be_read(value):
        return None
    if isinstance(value, Integral | np.bool_):
        return int(value)
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in "biu":
            return None
        return tuple(value.astype(int).ravel().tolist()) if value.size <= _MOST_ITEMS else zlib.crc32(value.tobytes())
    if isinstance(value, tuple | list | set | frozenset | Mapping):
        if len(value) > _MOST_ITEMS:
            return None
        items = [_plain(each) for each in (value.items() if isinstance(value, Mapping) else value)]
        return tuple(items if isinstance(value, tuple | list) else sorted(items, key=repr))
    if not hasattr(value, "__dict__"):
        return None
    words = dict.fromkeys([type(value).__name__.lower(), *(each for each in vars(value).values() if type(each) is str)])
    return " ".join(words)  # such as "key yellow"


def _features(name: str, value: Any) -> dict[str, int | str]:
    if isinstance(value, tuple) and 0 < len(value) <= _MOST_FEATURES and all(type(each) is int for each in value):
        return {f"{name}{number}": each for number, each in enumerate(value)}
    if isinstance(value, int):
        return {name: value}
    text = "" if value is None else str(value)
    return {name: text if len(text) <= _LONGEST_TEXT else f"{zlib.crc32(text.encode()):08x}"}


class _Moment(NamedTuple):
    action: object  # that led to it
    observation: str
    symbols: tuple[int, ...]  # the observation's whole numbers
    values: dict[str, Hashable]


def find_attributes(env_spec: EnvSpec, parts: Sequence[Part]) -> tuple[list[str], bool, int]:
    """The attributes that hold the state, whether the observation is too little without them, and the frames played.

    A cell must depend on the actions since the reset alone. So an attribute is left out if it outlives a reset, or
    differs between instances or processes.
    """
    simulator, rng = GymSimulator(env_spec), np.random.default_rng(0)
    renewed = renewed_by_reset(simulator)
    candidates = dict(_candidates(simulator.env))
    steps = pace_of(env_spec).steps_to_measure(_STEPS)
    episodes = [
        _watch(simulator, parts, candidates, simulator.controls.random(steps, rng), rng) for _ in range(_EPISODES)
    ]
    frames = simulator.frames
    del simulator  # as some environments can be open only once
    simulator = GymSimulator(env_spec)
    again = _watch(simulator, parts, candidates, [each.action for each in episodes[-1][1:]], rng)
    # These moments are each reached in two ways that differ only in the instance, or in what it played before.
    pairs = [*zip(episodes[-1], again, strict=False), *((episode[0], again[0]) for episode in episodes)]
    repeating = [name for name in candidates if all(one.values[name] == other.values[name] for one, other in pairs)]
    may_change = {name: candidates[name] and renewed(name) for name in repeating}
    return *_choose(may_change, episodes, parts), frames + simulator.frames


def _watch(
    simulator: GymSimulator, parts: Sequence[Part], names: Iterable[str], actions: Iterable[Any], rng: Any
) -> list[_Moment]:
    """One episode, as far as these actions go."""

    def moment(action: object) -> _Moment:
        values = {name: _read(simulator.env, name.split(".")) for name in names}
        seen = simulator.observation
        symbols = (np.ravel(part.read(seen)).tolist() for part in parts if part.kind in ("symbols", "category"))
        return _Moment(action, repr(fingerprint(seen)), tuple(chain(*symbols)), values)

    simulator.reset()
    moments = [moment(None)]
    for action in actions:
        taken = simulator.allowed(action, rng)
        if simulator.step(taken)[1]:
            break
        moments.append(moment(taken))
    return moments


def _choose(
    candidates: Mapping[str, bool], episodes: Sequence[Sequence[_Moment]], parts: Sequence[Part]
) -> tuple[list[str], bool]:
    moments = [each for episode in episodes for each in episode]
    varying = {name for name in candidates if len({each.values[name] for each in moments}) > 1}
    names = [
        name
        for name, may_change in candidates.items()
        if (not _is_bookkeeping(name, episodes) if name in varying else may_change)
        and not _may_be_of_the_process({each.values[name] for each in moments})
    ]
    states = {(each.observation, *(each.values[name] for name in names)) for each in moments}
    if len(states) > len({each.observation for each in moments}):
        return names, True
    # Places that look alike may lie further on. But bins are meant to be coarse, and attributes would undo that.
    is_exact = not any(part.kind in ("numbers", "image") for part in parts)
    return names, is_exact and not all(_is_shown(name, moments) for name in varying.intersection(names))


def _may_be_of_the_process(values: set[Hashable]) -> bool:
    """Like a hash of text, a process's id, an address, a time, or texts in the order of a set."""
    items = [item for value in values for item in (value if isinstance(value, tuple) else [value])]
    numbers = [item for item in items if isinstance(item, int)]
    if len(values) > 1:
        return any(number < -(2**32) for number in numbers)  # half of all hashes are, and no board of bits is
    is_an_id = any(abs(number) >= 2**16 or number == os.getpid() > _MOST_ITEMS for number in numbers)
    return is_an_id or len({item for item in items if isinstance(item, str)}) > 1


def _is_shown(name: str, moments: Sequence[_Moment]) -> bool:
    """Whether each of its numbers is one of the observation's."""
    columns = set(zip(*(moment.symbols for moment in moments), strict=True))
    values = [moment.values[name] for moment in moments]
    return columns >= set(zip(*(each if isinstance(each, tuple) else (each,) for each in values), strict=False))


def _candidates(thing: Any, prefix: str = "") -> Iterator[tuple[str, bool]]:
    """Its attributes and theirs, each with whether it may change even if random play never changes it."""
    assigned = _assigned_later(type(thing))
    for name, value in vars(thing).items():
        if name in _NO_STATE or not can_be_read(value) or callable(value) or isinstance(value, float | np.floating):
            continue
        if hasattr(value, "__dict__") and not prefix:
            yield from _candidates(value, f"{name}.")
        elif value is None or _plain(value) is not None:
            is_container = isinstance(value, list | set | dict | np.ndarray)
            yield prefix + name, (name in assigned and not isinstance(value, str)) or (is_container and not prefix)


def _assigned_later(kind: type) -> set[str]:
    """The attributes that some method other than `__init__` assigns to. The rest are the environment's arguments."""
    methods = (each for base in kind.__mro__ for name, each in vars(base).items() if name != "__init__")
    instructions = (
        each for method in methods if isinstance(method, FunctionType) for each in dis.get_instructions(method)
    )
    return {each.argval for each in instructions if each.opname == "STORE_ATTR"}


def _is_bookkeeping(name: str, episodes: Sequence[Sequence[_Moment]]) -> bool:
    """A clock, which the step decides; a note of the last action; or a tally, which only rises or only falls."""
    by_step, by_action = defaultdict(set), defaultdict(set)
    for episode in episodes:
        for step, moment in enumerate(episode):
            by_step[step].add(moment.values[name])
            by_action[moment.action].add(moment.values[name])
    if any(all(len(values) == 1 for values in each.values()) for each in (by_step, by_action)):
        return True
    series: list[list[Any]] = [[moment.values[name] for moment in episode] for episode in episodes]
    sizes = [[len(each) if isinstance(each, tuple) else each for each in values] for values in series]
    if not all(isinstance(size, int) for each in sizes for size in each):
        return False
    directions = {after > before for each in sizes for before, after in pairwise(each) if after != before}
    return len(directions) == 1 and max(len(set(each)) for each in sizes) >= _VALUES_OF_A_TALLY
