"""Three ways to take an environment's state and put it back. All take in its wrappers and its random generator.

A state is a pickle, so it only ever passes between a job's own processes, and is never stored.
"""

import io
import pickle
from types import FunctionType
from typing import Any, ClassVar

import cloudpickle
import gymnasium
import numpy as np
from gymnasium.utils import EzPickle

from goexplore.envs.spec import Restoring

OWN_METHODS = (("get_state", "set_state"), ("clone_state", "restore_state"), ("snapshot", "restore"))

_CONSTANTS = frozenset(
    f"{prefix}{name}"
    for name in ("spec", "cached_spec", "saved_kwargs", "metadata", "action_space", "observation_space")
    for prefix in ("", "_")
)
_MUJOCO = "gymnasium.envs.mujoco"
# What a family's state leaves out: tables that never change, and what is saved in another way.
_FAMILIES = {
    "gymnasium.envs.classic_control": frozenset[str](),
    "gymnasium.envs.toy_text": frozenset({"P"}),
    _MUJOCO: frozenset({"model", "data", "mujoco_renderer"}),
}
_LAGGING = ("xpos", "xipos")  # MuJoCo's rewards read these as they were a sub-step earlier


class UnavailableError(Exception):
    """This way does not exist for this environment."""


class Copier:
    def __init__(self, env: Any, way: Restoring) -> None:
        self._layers = [env]
        while isinstance(self._layers[-1], gymnasium.Wrapper):
            self._layers.append(self._layers[-1].env)
        core = self._core = self._layers[-1]
        modules = [kind.__module__ for kind in type(core).__mro__]
        family = next((name for name in _FAMILIES for module in modules if module.startswith(name)), None)
        own = next((pair for pair in OWN_METHODS if all(hasattr(core, name) for name in pair)), None)
        if (way == "own" and not own) or (way == "family" and not family):
            raise UnavailableError
        self._own, self._is_mujoco = own if way == "own" else None, way == "family" and family == _MUJOCO
        self._left_out = _CONSTANTS | _FAMILIES[family] if way == "family" and family else _CONSTANTS
        self._copied = self._layers[:-1] if self._own else self._layers

    def take(self, extra: object) -> bytes:
        core, file = self._core, io.BytesIO()
        inner = getattr(core, self._own[0])() if self._own else _physics(core) if self._is_mujoco else None
        attributes = [self._attributes(layer) for layer in self._copied]
        _Pickler(file, self._lasting()).dump((attributes, inner, core.np_random.bit_generator.state, extra))
        return file.getvalue()

    def put(self, state: bytes) -> Any:
        """Returns the `extra`."""
        core, (attributes, inner, chance, extra) = self._core, _Unpickler(io.BytesIO(state), self._lasting()).load()
        for layer, saved in zip(self._copied, attributes, strict=True):
            for gained_since in self._attributes(layer).keys() - saved:
                delattr(layer, gained_since)
            vars(layer).update(saved)
        if self._own:
            getattr(core, self._own[1])(inner)
        elif self._is_mujoco:
            _set_physics(core, *inner)
        core.np_random.bit_generator.state = chance
        return extra

    def _lasting(self) -> list[Any]:
        """These are changed in place, so that whatever refers to one goes on doing so."""
        return [*self._layers, self._core.np_random]

    def _attributes(self, layer: object) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(layer).items()
            if name not in self._left_out and not isinstance(value, FunctionType)
        }


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    _importable: ClassVar[set[object]] = set()  # finding that out takes longer than all the rest

    def __init__(self, file: io.BytesIO, lasting: list[Any]) -> None:
        super().__init__(file)
        self._numbers = {id(each): number for number, each in enumerate(lasting)}

    def persistent_id(self, thing: object) -> int | None:
        return self._numbers.get(id(thing))

    def reducer_override(self, thing: object) -> Any:
        if isinstance(thing, EzPickle):  # its copy is made anew from its arguments, and has silently lost its progress
            raise UnavailableError
        if not isinstance(thing, type | FunctionType) or thing in self._importable:
            return NotImplemented
        if (reduced := super().reducer_override(thing)) is NotImplemented:
            self._importable.add(thing)
        return reduced


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BytesIO, lasting: list[Any]) -> None:
        super().__init__(file)
        self._lasting = lasting

    def persistent_load(self, number: int) -> Any:
        return self._lasting[number]


def _physics(core: Any) -> tuple[Any, ...]:
    import mujoco

    whole = mujoco.mjtState.mjSTATE_INTEGRATION  # positions and velocities alone are not exact
    state = np.empty(mujoco.mj_stateSize(core.model, whole))
    mujoco.mj_getState(core.model, core.data, state, whole)
    return state, *(getattr(core.data, name) for name in _LAGGING)


def _set_physics(core: Any, state: Any, *lagging: Any) -> None:
    import mujoco

    mujoco.mj_setState(core.model, core.data, state, mujoco.mjtState.mjSTATE_INTEGRATION)
    for name, values in zip(_LAGGING, lagging, strict=True):
        getattr(core.data, name)[:] = values
