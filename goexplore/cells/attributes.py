"""State cells: where different places look alike, the environment's own attributes tell them apart."""

import dis
import json
import os
import sys
import zlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, groupby, pairwise
from numbers import Integral
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from goexplore.cells.base import Description, digest, read_features
from goexplore.cells.observation import ObservationCells
from goexplore.envs.generators import DESCRIPTIONS, can_be_read
from goexplore.envs.gym import GymSimulator
from goexplore.envs.observations import Part, fingerprint
from goexplore.envs.pace import pace_of
from goexplore.envs.simulator import GameState
from goexplore.envs.spec import EnvSpec
from goexplore.playback import play

_EPISODES, _STEPS = 6, 60  # of random play, in which attributes are watched
_MOST_ITEMS = 32  # of a container that is read
_MOST_FEATURES, _LONGEST_TEXT = 4, 40  # of one attribute
_REFILLING = ("clear", "fill", "update", "reset")  # methods of containers
_VALUES_OF_A_TALLY = 5
_NEW_IN_A_RECORD = 0.95  # of the values to which it changes
_NO_STATE = DESCRIPTIONS | {"_np_random", "_np_random_seed", "render_mode", "render_size", "window", "screen", "clock"}


class StateCells:
    def __init__(self, observation_cells: ObservationCells, attributes: Sequence[str]) -> None:
        self._seen = observation_cells
        self._paths = {name: name.split(".") for name in attributes}

    def identify(self, state: GameState) -> tuple[Any, ...]:
        env = state.env
        return self._seen.identify(state), *(_read(env, path) for path in self._paths.values())

    def describe(self, identity: tuple[Any, ...], state: GameState) -> Description:
        seen = self._seen.describe(identity[0], state)
        values = identity[1:]
        features = dict(read_features(seen.features))
        for name, value in zip(self._paths, values, strict=True):
            features |= _features(name.replace(".", "_").lstrip("_"), value)
        text = json.dumps(features, separators=(",", ":"))
        return seen._replace(key=digest(seen.key + repr(values).encode()), features=text)

    def atoms(self, identity: tuple[Any, ...]) -> Iterator[Hashable]:
        yield from self._seen.atoms(identity[0])
        for name, value in zip(self._paths, identity[1:], strict=True):
            yield from ((name, each) for each in enumerate(_items(value)))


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


class _Reading(NamedTuple):
    action: object  # that led to it
    observation: str
    symbols: tuple[int, ...]  # the observation's whole numbers
    clocks: str  # those that the observation shows
    values: dict[str, Hashable]  # by attribute


def find_attributes(env_spec: EnvSpec, parts: Sequence[Part]) -> tuple[list[str], bool, int]:
    """The attributes that hold the state, whether the observation is too little without them, and the frames played.

    A cell must depend on the actions since the reset alone. So an attribute is left out if it outlives a reset, or
    differs between instances or processes.
    """

    def read(action: object) -> _Reading:
        values = {name: _read(simulator.env, name.split(".")) for name in candidates}
        seen = simulator.observation
        symbols = (np.ravel(part.read(seen)).tolist() for part in parts if part.kind in ("symbols", "category"))
        clocks = [np.take(part.read(seen), part.clocks) for part in parts if part.clocks]
        return _Reading(action, repr(fingerprint(seen)), tuple(chain(*symbols)), repr(clocks), values)

    def watch(actions: Iterable[Any]) -> list[_Reading]:
        simulator.reset()
        steps = play(simulator, (simulator.allowed(action, rng) for action in actions))
        return [read(None), *(read(step.action) for step in steps if not step.is_over)]

    rng = np.random.default_rng(0)
    simulator = GymSimulator(env_spec)
    is_renewed = _renewed_by_reset(simulator)
    candidates = dict(_candidates(simulator.env))
    length = pace_of(env_spec).steps_to_measure(_STEPS)
    episodes = [watch(simulator.controls.random(length, rng)) for _ in range(_EPISODES)]
    frames = simulator.frames
    del simulator  # Some environments can be open only once.
    simulator = GymSimulator(env_spec)
    again = watch(each.action for each in episodes[-1][1:])
    # These states are each reached in two ways that differ only in the instance, or in what it played before.
    pairs = [*zip(episodes[-1], again, strict=False), *((episode[0], again[0]) for episode in episodes)]
    readings = list(chain(*episodes))
    names, varying = [], []
    for name, may_change in candidates.items():
        values = {each.values[name] for each in readings}
        if any(one.values[name] != other.values[name] for one, other in pairs) or _may_be_of_the_process(values):
            continue
        if len(values) > 1 and not _is_bookkeeping(name, episodes):
            names.append(name)
            varying.append(name)
        elif len(values) == 1 and may_change and is_renewed(name):
            names.append(name)
    return names, _are_needed(varying, readings, parts), frames + simulator.frames


def _are_needed(names: Sequence[str], readings: Sequence[_Reading], parts: Sequence[Part]) -> bool:
    """Whether these attributes, which have changed, say more than the observation does."""
    states = {(each.observation, *(each.values[name] for name in names)) for each in readings}
    if len(states) > len({each.observation for each in readings}):
        return True
    # Places that look alike may lie further on. But bins are meant to be coarse, and attributes would undo that.
    if any(part.kind in ("numbers", "image") for part in parts):
        return False
    shown = set(zip(*(each.symbols for each in readings), strict=True))  # the course of each of its numbers
    return not all(
        shown.issuperset(zip(*(_items(each.values[name]) for each in readings), strict=False)) for name in names
    )


def _items(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _may_be_of_the_process(values: set[Hashable]) -> bool:
    """Like a hash of text, a process's id, an address, a time, or texts in the order of a set."""
    items = list(chain(*map(_items, values)))
    numbers = [item for item in items if isinstance(item, int)]
    if len(values) > 1:
        return any(number < -(2**32) for number in numbers)  # Half of all hashes are, and no board of bits is.
    is_an_id = any(abs(number) >= 2**16 or number == os.getpid() > _MOST_ITEMS for number in numbers)
    return is_an_id or len({item for item in items if isinstance(item, str)}) > 1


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


def _is_bookkeeping(name: str, episodes: Sequence[Sequence[_Reading]]) -> bool:
    """A clock, which the step decides; a note of the last action; or a tally, which only rises or only falls.

    A record that holds a clock is one too: it decides the time that the observation shows, or else it changes at most
    steps and hardly ever comes back to a value.
    """
    by_step = [(step, each.values[name]) for episode in episodes for step, each in enumerate(episode)]
    by_action = [(each.action, each.values[name]) for each in chain(*episodes)]
    times = [(each.values[name], each.clocks) for each in chain(*episodes)]
    shows_time = len({clocks for _, clocks in times}) > 1
    if _is_a_function(by_step) or _is_a_function(by_action) or (shows_time and _is_a_function(times)):
        return True
    series: list[list[Any]] = [[each.values[name] for each in episode] for episode in episodes]
    changes = sum(len(list(groupby(values))) - 1 for values in series)
    novelties = sum(len(set(values)) - 1 for values in series)
    if 2 * changes >= len(by_step) and novelties >= _NEW_IN_A_RECORD * changes and len(by_step) >= _STEPS:
        return True
    sizes = [[len(each) if isinstance(each, tuple) else each for each in values] for values in series]
    if not all(isinstance(size, int) for size in chain(*sizes)):
        return False
    directions = {after > before for each in sizes for before, after in pairwise(each) if after != before}
    return len(directions) == 1 and max(len(set(each)) for each in sizes) >= _VALUES_OF_A_TALLY


def _is_a_function(pairs: Sequence[tuple[Hashable, Hashable]]) -> bool:
    """Each first item goes with but one second."""
    return len(set(pairs)) == len(dict(pairs))


def _renewed_by_reset(simulator: GymSimulator) -> Callable[[str], bool]:
    """Resets it once, and returns a test of an attribute's name, such as `x` or `player.x`.

    Random play cannot show that a reset renews an attribute which it never changes, but the code that is run can.
    """
    env = simulator.env
    before = dict(vars(env))
    codes = set[CodeType]()
    debugger = sys.gettrace()
    sys.settrace(lambda frame, *_: codes.add(frame.f_code))  # As it returns None, it sees each call and no lines.
    try:
        simulator.reset()
    finally:
        sys.settrace(debugger)
    written = set(chain(*map(_overwritten, codes)))
    is_remade = simulator.env is not env
    replaced = {name for name, value in vars(simulator.env).items() if value is not before.get(name)}
    return lambda name: is_remade or name.partition(".")[0] in replaced or name.rpartition(".")[2] in written


def _overwritten(code: CodeType) -> set[str]:
    """The attributes that it assigns to before it has read them, unlike `self.wins += 1`, and those that it refills."""
    written, read = set(), set()
    for _, line in groupby(dis.get_instructions(code), key=lambda each: each.positions and each.positions.lineno):
        read_on_line: set[str] = set()
        for each in line:
            is_read = each.opname in ("LOAD_ATTR", "LOAD_METHOD")
            if each.opname == "STORE_ATTR" and each.argval not in read:
                written.add(each.argval)
            elif each.opname in ("STORE_SUBSCR", "STORE_SLICE") or (is_read and each.argval in _REFILLING):
                written |= read_on_line
            elif is_read:
                read.add(each.argval)
                read_on_line.add(each.argval)
    return written
