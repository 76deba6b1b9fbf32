"""Every random generator that an environment can draw from: finding them, seeding them, and keeping their states."""

import gc
import pickle
import random
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, TypeVar

import gymnasium
import numpy as np

from goexplore.errors import OWN_PACKAGES, is_users_file

Generator = np.random.BitGenerator | np.random.RandomState | random.Random

# The objects behind the functions of `random` and `numpy.random`.
GLOBALS: tuple[Generator, ...] = (random.random.__self__, np.random.rand.__self__)  # type: ignore[attr-defined]

DESCRIPTIONS = frozenset(  # attributes that say what an environment is, and are no part of its state
    f"{prefix}{name}"
    for name in ("spec", "cached_spec", "saved_kwargs", "metadata", "action_space", "observation_space")
    for prefix in ("", "_")
)

_LARGE = 1000  # objects
_SEARCHES_AFTER_A_CHANGE = 3

_Item = TypeVar("_Item")


def seed_all(generators: Iterable[Generator], *entropy: int) -> None:
    """Each gets a stream of its own, which is none that an environment could make from the same seed."""
    for number, each in enumerate(generators):
        sequence = np.random.SeedSequence(entropy, spawn_key=(2**31, number))
        if isinstance(each, np.random.BitGenerator):
            each.state = type(each)(sequence).state
        else:
            each.seed(int(sequence.generate_state(1)[0]))


def get_states(generators: Iterable[Any]) -> list[Any]:
    return [each.state if isinstance(each, np.random.BitGenerator) else each.__getstate__() for each in generators]


def set_states(generators: Iterable[Any], states: Iterable[Any]) -> None:
    for each, state in zip(generators, states, strict=False):
        if isinstance(each, np.random.BitGenerator):
            each.state = state
        else:
            each.__setstate__(state)


def pack_globals() -> bytes:
    return pickle.dumps(get_states(GLOBALS))


def unpack_globals(packed: bytes) -> None:
    set_states(GLOBALS, _unpacked(packed))


@lru_cache(maxsize=8)
def _unpacked(packed: bytes) -> Any:
    """Most environments never draw from them, so one state recurs. NumPy sets a list faster than an array."""
    own, numpys = pickle.loads(packed)
    return own, numpys | {"state": {name: np.asarray(value).tolist() for name, value in numpys["state"].items()}}


@contextmanager
def globals_preserved() -> Iterator[None]:
    """So that seeding them for an environment does not change what the caller draws."""
    before = get_states(GLOBALS)
    try:
        yield
    finally:
        set_states(GLOBALS, before)


def with_own_globals(start: Callable[[], Iterable[_Item]], *entropy: int) -> Iterator[_Item]:
    """For a user's code that runs between an environment's steps. Neither then changes what the other draws."""
    with globals_preserved():
        seed_all(GLOBALS, *entropy)
        items = iter(start())
        states = get_states(GLOBALS)
    while True:
        with globals_preserved():
            set_states(GLOBALS, states)
            taken = list(islice(items, 1))
            states = get_states(GLOBALS)
        if not taken:
            return
        yield taken[0]


class Generators:
    """Those of one environment. The `shared` ones are in its spaces, classes and modules, so no copy has them."""

    def __init__(self, layers: Sequence[Any]) -> None:
        self._layers = layers
        self._barren: set[tuple[int, str]] = set()  # large attributes without any, which are not searched again
        self._in_code: list[Generator] = []
        self._searches_left = 2  # Even if its code has none yet, the first reset may make one.
        self.find_shared()

    def find_shared(self) -> None:
        """After a reset, which may have replaced them. Code is searched until a reset has left its own alone."""
        layers = self._layers
        self.shared, _ = _search(space for layer in layers for space in (layer.action_space, layer.observation_space))
        if self._searches_left:
            known = self.own() + self.shared
            found, _ = _search(layers, type(layers[-1]).__module__.partition(".")[0])
            in_code = [each for each in found if each not in known]
            self._searches_left = self._searches_left - 1 if in_code == self._in_code else _SEARCHES_AFTER_A_CHANGE
            self._in_code = in_code
        self.shared += self._in_code

    def by_attribute(self) -> dict[str, list[Generator]]:
        """They are searched for each time, as a reset or a restore may put new ones in the place of the old."""
        found: dict[str, list[Generator]] = {}
        passed = {id(layer) for layer in self._layers}
        self._layers[-1].np_random  # noqa: B018  Gymnasium makes it when it is first asked for.
        for depth, layer in enumerate(self._layers):
            for name, value in vars(layer).items():
                if _may_hold_one(value) and (depth, name) not in self._barren and name not in DESCRIPTIONS:
                    generators, visited = _search([value], passed=passed)
                    if generators:
                        found.setdefault(name, []).extend(generators)
                    elif visited > _LARGE:
                        self._barren.add((depth, name))
        return found

    def own(self) -> list[Generator]:
        return [each for _, found in sorted(self.by_attribute().items()) for each in found]

    def seed(self, *entropy: int) -> None:
        """An attribute's streams depend on its name and not on its place, as a reset may add other attributes."""
        seed_all([*GLOBALS, *self.shared], *entropy)
        for name, found in self.by_attribute().items():
            seed_all(found, *entropy, 2**32 + zlib.crc32(name.encode()))


def _search(
    roots: Iterable[Any], package: str | None = None, passed: set[int] | None = None
) -> tuple[list[Generator], int]:
    """Also returns how many objects it looked at. With a `package`, it follows what that and the user's code names."""
    passed = set() if passed is None else passed
    found: list[Generator] = []
    queue = list(roots)
    for thing in queue:
        if id(thing) in passed:
            continue
        passed.add(id(thing))
        if isinstance(thing, np.random.Generator):
            queue.append(thing.bit_generator)
        elif isinstance(thing, Generator):
            if not isinstance(thing, random.SystemRandom) and thing not in GLOBALS:
                found.append(thing)
        else:
            queue += filter(_may_hold_one, _contents(thing, package))
    return found, len(queue)


def _may_hold_one(thing: object) -> bool:
    """The garbage collector passes over arrays, and over dictionaries and tuples that hold nothing else."""
    if type(thing) is np.ndarray:
        return bool(thing.dtype == object)
    return (gc.is_tracked(thing) or type(thing) in (dict, tuple)) and can_be_read(thing)


def can_be_read(thing: object) -> bool:
    """Some stand-ins raise at any access to an attribute, and so even in `isinstance`."""
    try:
        getattr(thing, "__class__", None)
        getattr(thing, "__dict__", None)
    except Exception:
        return False
    return True


def _contents(thing: Any, package: str | None) -> Iterable[Any]:
    if isinstance(thing, np.ndarray):
        return thing.flat if thing.dtype == object else ()
    if isinstance(thing, type):
        return vars(thing).values() if _is_followed(thing.__module__, package) else ()
    if isinstance(thing, FunctionType):
        inner = [thing.__closure__, thing.__defaults__, thing.__kwdefaults__]
        return [*inner, *_named_by(thing, package)] if _is_followed(thing.__module__, package) else inner
    if isinstance(thing, ModuleType | FrameType) or type(thing).__module__ == "logging":  # these lead everywhere
        return ()
    if isinstance(thing, gymnasium.Env | gymnasium.Space):
        return [thing.np_random, vars(thing), *type(thing).__mro__]
    return [*gc.get_referents(thing), *(type(thing).__mro__ if package else ())]


def _named_by(function: FunctionType, package: str | None) -> Iterator[Any]:
    """The globals that its code mentions, and what it mentions of the modules among them."""
    codes = [function.__code__]
    for code in codes:
        codes += (each for each in code.co_consts if isinstance(each, CodeType))
    names = dict.fromkeys(name for code in codes for name in code.co_names)
    scopes = [function.__globals__]
    modules = set()
    for scope in scopes:
        for value in (scope[name] for name in names if name in scope):
            yield value
            if isinstance(value, ModuleType) and value not in modules and _is_followed(value.__name__, package):
                modules.add(value)
                scopes.append(vars(value))


def _is_followed(module: object, package: str | None) -> bool:
    top = str(module).partition(".")[0]
    if package is None or top in (*OWN_PACKAGES, "gymnasium"):
        return False
    file = getattr(sys.modules.get(str(module)), "__file__", None)
    return top in (package, "__main__") or (file is not None and is_users_file(file))
