"""Environments that are open in this process. Each is closed once nothing uses it, or when its command ends."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import gymnasium

from goexplore.envs.generators import GLOBALS, Generators, pack_globals, seed_all
from goexplore.envs.snapshots import Copier, UnavailableError
from goexplore.envs.spec import Recipe, Restoring

_open: "weakref.WeakSet[Instance]" = weakref.WeakSet()
_scope: ContextVar[object] = ContextVar("scope", default=None)


class Instance:
    env: Any
    _is_new: bool
    made_for: int | None = None  # the chance that it was made with, until a restore brings in another's attributes

    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.scope = recipe, _scope.get()
        self.is_only = False  # a process can have no second one, as with stable-retro's emulator
        self.user: Any = None  # the simulator whose state it has, if several must share it
        self._chances: dict[bytes, int] = {}  # by the global generators, as its last `__init__` left them
        self._make(recipe.seed)

    @classmethod
    def of(cls, recipe: Recipe) -> "Instance":
        """A new one, or else the one that keeps another from being made."""
        twins = (each for each in _open if (each.recipe.id, each.recipe.kwargs) == (recipe.id, recipe.kwargs))
        twin = next(twins, None)
        if twin and twin.is_only:
            return twin
        try:
            return cls(recipe)
        except Exception:
            if twin is None:
                raise
            twin.is_only = True
            return twin

    def prepare(self, chance: int, must_be_new: bool) -> None:
        """For a reset. One whose `__init__` draws, say, a maze from the global generators is made for that chance."""
        if (must_be_new and not self._is_new) or (self._draws_when_made and chance != self.made_for):
            self.close()
            self._make(chance)
        self._is_new = False

    def copier(self, way: Restoring, first_state: bytes) -> Copier:
        """Raises UnavailableError if that way does not exist for this environment."""
        if way == "replay":
            raise UnavailableError
        if (way, first_state) not in self._copiers:
            self._copiers[way, first_state] = Copier(self.layers, self.generators, way, first_state)
        return self._copiers[way, first_state]

    def close(self) -> None:
        _open.discard(self)
        self._copiers.clear()  # they hold on to emulators
        self._finalizer()

    def _make(self, chance: int) -> None:
        seed_all(GLOBALS, chance, 2)
        seeded, self.env = pack_globals(), self.recipe.make()
        left = self._chances.setdefault(pack_globals(), chance)  # if two chances end alike, it seeds them itself
        self._draws_when_made = pack_globals() != seeded and left == chance
        self._chances, self.made_for, self._is_new = {pack_globals(): left}, chance, True
        self._finalizer = weakref.finalize(self, _close, self.env)
        self._copiers: dict[tuple[str, bytes], Copier] = {}
        _open.add(self)
        self.layers = [self.env]  # from the outermost wrapper inwards
        while isinstance(self.layers[-1], gymnasium.Wrapper):
            self.layers.append(self.layers[-1].env)
        self.generators = Generators(self.layers)


@contextmanager
def closing_environments() -> Iterator[None]:
    """Closes those that were made in the block."""
    token = _scope.set(scope := object())
    try:
        yield
    finally:
        _scope.reset(token)
        for instance in [each for each in _open if each.scope is scope]:
            instance.close()


def close_all() -> None:
    for instance in list(_open):
        instance.close()


def _close(env: Any) -> None:
    with suppress(Exception):  # the work is done, and a fault here must not hide its result or an earlier error
        env.close()
