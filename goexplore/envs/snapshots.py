"""Three ways to take an environment's state and put it back. All take in its wrappers and its random generators.

A state is a pickle, so it only ever passes between a job's own processes, and is never stored.
"""

import io
import pickle
from collections.abc import Callable, Sequence
from functools import lru_cache
from types import FunctionType
from typing import Any, ClassVar, NamedTuple

import cloudpickle
import gymnasium
import numpy as np
import zstandard
from gymnasium.utils import EzPickle

from goexplore.envs.generators import DESCRIPTIONS, Generators, get_states, pack_globals, set_states, unpack_globals
from goexplore.envs.spec import Restoring

_OWN_METHODS = (("get_state", "set_state"), ("clone_state", "restore_state"), ("snapshot", "restore"))
_LAGGING = ("xpos", "xipos", "xquat", "site_xpos")  # MuJoCo's tasks read these as they were a sub-step earlier
_PLACES = ("body_pos", "body_quat", "site_pos")  # in a MuJoCo model, where a reset may put things


class UnavailableError(Exception):
    """This way does not exist for this environment."""


class Copier:
    """It pickles the attributes of an environment's layers, and asks for the state of whatever cannot be pickled."""

    def __init__(self, layers: Sequence[Any], generators: Generators, way: Restoring, first_state: bytes) -> None:
        self._core = layers[-1]
        self._generators = generators
        self._copied = list(layers)
        self._left_out = DESCRIPTIONS
        self._own = None  # the names of the methods that get and set its state
        self._engines: list[Any] = []
        if way == "own":
            self._own = next((pair for pair in _OWN_METHODS if all(hasattr(self._core, name) for name in pair)), None)
            self._copied.pop()
            if not self._own:
                raise UnavailableError("it has no methods get_state and set_state")
        elif way == "family":
            self._copied, self._engines = with_inner_parts(layers)
            packages = {kind.__module__.rpartition(".")[0] for kind in type(self._core).__mro__}
            if "gymnasium.envs.toy_text" in packages:
                self._left_out |= {"P"}  # its table of transitions, which never changes
            elif not ("gymnasium.envs.classic_control" in packages or self._engines):
                raise UnavailableError("it is not of classic control, toy text, MuJoCo or stable-retro")
        self._cores = [each for each in self._copied if not isinstance(each, gymnasium.Wrapper)] or [self._core]
        dictionary, parameters = _dictionary(first_state)
        self._compressor = zstandard.ZstdCompressor(dict_data=dictionary, compression_params=parameters)
        self._decompressor = zstandard.ZstdDecompressor(dictionary)

    def take(self, extra: object) -> bytes:
        return self._compressor.compress(self.pickled(extra))

    def pickled(self, extra: object) -> bytes:
        file = io.BytesIO()
        inner = getattr(self._core, self._own[0])() if self._own else None
        _Pickler(file, self._lasting()).dump(([self._attributes(layer) for layer in self._copied], inner, extra))
        engines = [_ENGINES[_kind(each)].get(each) for each in self._engines]
        pickle.dump((engines, get_states(self._uncopied_generators()), pack_globals()), file)
        return file.getvalue()

    def put(self, snapshot: bytes) -> Any:
        """Returns the `extra`."""
        file = io.BytesIO(self._decompressor.decompress(snapshot))
        attributes, inner, extra = _Unpickler(file, self._lasting()).load()
        engines, chance, global_chance = pickle.load(file)
        for layer, saved in zip(self._copied, attributes, strict=True):
            for gained_since in self._attributes(layer).keys() - saved:
                delattr(layer, gained_since)
            vars(layer).update(saved)
        if self._own:
            getattr(self._core, self._own[1])(inner)
        for engine, state in zip(self._engines, engines, strict=True):
            _ENGINES[_kind(engine)].set(engine, state)
        set_states(self._uncopied_generators(), chance)
        unpack_globals(global_chance)
        return extra

    def _lasting(self) -> list[Any]:
        """The objects that a restore changes in place. A pickle refers to each by its number, and holds no copy."""
        return [*self._copied, self._core, *(each.np_random for each in self._cores), *self._engines]

    def _uncopied_generators(self) -> list[Any]:
        """An environment's own `get_state` may well forget its generators."""
        own = self._generators.own() if self._own else [each.np_random.bit_generator for each in self._cores]
        return [*self._generators.shared, *own]

    def _attributes(self, layer: object) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(layer).items()
            if name not in self._left_out and type(value) is not FunctionType
        }


def with_inner_parts(layers: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """These and the environments among their attributes, as one may be built around another, and all engines."""
    envs = list(layers)
    for env in envs:
        envs += [each for each in vars(env).values() if issubclass(type(each), gymnasium.Env) and each not in envs]
    values = {id(each): each for env in envs for each in vars(env).values()}.values()
    return envs, [each for kind in _ENGINES for each in values if _kind(each) == kind]


@lru_cache(maxsize=2)
def _dictionary(first_state: bytes) -> tuple[zstandard.ZstdCompressionDict, zstandard.ZstdCompressionParameters]:
    """With the first state as a dictionary, whatever has not changed since takes a few bytes, however large it is."""
    bits = max(len(first_state).bit_length(), 16)  # the window must reach back over all of it, and the index cover it
    parameters = zstandard.ZstdCompressionParameters.from_level(1, window_log=bits + 2, hash_log=bits - 2)
    dictionary = zstandard.ZstdCompressionDict(first_state, dict_type=zstandard.DICT_TYPE_RAWCONTENT)
    dictionary.precompute_compress(compression_params=parameters)
    return dictionary, parameters


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    _importable: ClassVar[set[object]] = set()  # finding that out takes longer than all the rest

    def __init__(self, file: io.BytesIO, lasting: list[Any]) -> None:
        super().__init__(file)
        self._numbers = {id(each): number for number, each in enumerate(lasting)}

    def reducer_override(self, thing: object) -> Any:
        if type(thing) is np.ndarray and thing.dtype.kind in "biuf" and thing.flags.c_contiguous:
            return np.ndarray, (thing.shape, thing.dtype.str, bytearray(thing.data))  # a third of NumPy's own cost
        if id(thing) in self._numbers:
            return _lasting, (self._numbers[id(thing)],)
        if isinstance(thing, EzPickle):  # its copy is made anew from its arguments, and has silently lost its progress
            raise UnavailableError(f"{_kind(thing)} is an EzPickle, whose copy would begin anew")
        if not isinstance(thing, type | FunctionType) or thing in self._importable:
            return NotImplemented
        if (reduced := super().reducer_override(thing)) is NotImplemented:
            self._importable.add(thing)
        return reduced


def _lasting(number: int) -> Any:
    """A pickle names this in place of a lasting object. `persistent_id` would cost a call for every number in it."""
    raise pickle.UnpicklingError("Only a Copier can load a snapshot.")


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, lasting: list[Any]) -> None:
        super().__init__(file)
        self._lasting = lasting

    def find_class(self, module: str, name: str) -> Any:
        is_lasting = (module, name) == (__name__, _lasting.__name__)
        return self._lasting.__getitem__ if is_lasting else super().find_class(module, name)


class _Engine(NamedTuple):
    """An object of a simulator's library that cannot be pickled, or only at great cost."""

    get: Callable[[Any], Any] = lambda engine: None
    set: Callable[[Any, Any], object] = lambda engine, state: None


def _kind(thing: object) -> str:
    return type(thing).__name__


def _arrays(owner: Any, names: Sequence[str]) -> list[bytes]:
    return [getattr(owner, name).tobytes() for name in names]


def _set_arrays(owner: Any, names: Sequence[str], arrays: Sequence[bytes]) -> None:
    for name, values in zip(names, arrays, strict=True):
        getattr(owner, name).flat = np.frombuffer(values)


def _physics(data: Any) -> list[bytes]:
    import mujoco

    whole = mujoco.mjtState.mjSTATE_INTEGRATION  # positions and velocities alone are not exact
    state = np.empty(mujoco.mj_stateSize(data.model, whole))
    mujoco.mj_getState(data.model, data, state, whole)
    return [state.tobytes(), *_arrays(data, _LAGGING)]


def _set_physics(data: Any, saved: list[bytes]) -> None:
    import mujoco

    state = np.frombuffer(saved[0]).copy()  # older versions refuse an array that is read-only
    mujoco.mj_setState(data.model, data, state, mujoco.mjtState.mjSTATE_INTEGRATION)
    _set_arrays(data, _LAGGING, saved[1:])


_ENGINES = {  # by class, in the order in which they are restored
    "MjModel": _Engine(lambda model: _arrays(model, _PLACES), lambda model, saved: _set_arrays(model, _PLACES, saved)),
    "MjData": _Engine(_physics, _set_physics),
    "MujocoRenderer": _Engine(),
    "RetroEmulator": _Engine(lambda emulator: emulator.get_state(), lambda emulator, state: emulator.set_state(state)),
    # stable-retro's reward is the change in RAM since this last looked.
    "GameData": _Engine(set=lambda data, _: (data.reset(), data.update_ram())),
}
