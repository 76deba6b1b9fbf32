"""Environments that are open in this process.

Closing one may shut down a library that others use, as `pygame.quit` does. So the garbage collector closes none. One
that is no longer used waits until no other is in use and the next is wanted, or until its command ends.
"""

import atexit
import gc
import sys
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import gymnasium

from goexplore.envs.generators import GLOBALS, Generators, pack_globals, seed_all
from goexplore.envs.snapshots import Copier
from goexplore.envs.spec import EnvSpec, Restoring

_MOST_UNUSED = 4  # of one environment. Past that, they are used again in place of new ones.

_open: "list[Instance]" = []
# Each command has its own, with what it has found out about each environment.
_scope: ContextVar[dict[str, dict[object, Any]] | None] = ContextVar("scope", default=None)


class Instance:
    """An environment, with its wrappers and its random generators."""

    is_only = False  # a process can have no second one, as with stable-retro's emulator
    user: Any = None  # the simulator whose state it has, if several must share it

    def __init__(self, env_spec: EnvSpec, owner: object) -> None:
        self.env_spec = env_spec
        self.scope = _scope.get()
        self.owners = weakref.WeakSet([owner])  # it is in use for as long as any of them lives
        self._chances: dict[bytes, int] = {}  # the first chance that left the global generators as they last were
        self._make(env_spec.seed)

    @classmethod
    def of(cls, env_spec: EnvSpec, owner: object) -> "Instance":
        """It is new, unless unused ones have piled up or the process can have only one."""
        if not any(each.owners for each in _open[:]):
            close_all()
        twins = [
            each for each in _open[:] if each.env_spec.id == env_spec.id and each.env_spec.kwargs == env_spec.kwargs
        ]
        unused = [each for each in twins if not each.owners and each.env_spec.renders == env_spec.renders]
        if len(unused) >= _MOST_UNUSED:
            _open.remove(unused[0])
            _open.append(unused[0])  # They take turns, as a check that asks for two in a row needs two.
            return unused[0]._shared_with(owner)
        if not (twins and twins[0].is_only):
            try:
                return cls(env_spec, owner)
            except Exception:
                if not twins:
                    raise
                twins[0].is_only = True
        return twins[0]._shared_with(owner)

    def copier(self, way: Restoring, first_state: bytes) -> Copier:
        """Raises UnavailableError if that way does not exist for this environment."""
        if (way, first_state) not in self._copiers:
            self._copiers[way, first_state] = Copier(self.layers, self.generators, way, first_state)
        return self._copiers[way, first_state]

    def close(self) -> None:
        if self not in _open:
            return
        _open.remove(self)
        self._copiers.clear()  # they hold on to emulators
        with _keeping_pygame() if _open else ExitStack():
            with suppress(Exception):  # the work is done, and a fault here must not hide its result or an earlier error
                self.env.close()
            if any(hasattr(type(layer), "__del__") for layer in self.layers):
                # That may close things too, so it must run now and not in the next one's step.
                del self.env, self.layers, self.generators
                gc.collect()

    def _shared_with(self, owner: object) -> "Instance":
        self.owners.add(owner)
        return self

    def _make(self, chance: int) -> None:
        seed_all(GLOBALS, chance, 2)
        before = pack_globals()
        self.env: Any = self.env_spec.make()
        after = pack_globals()
        # If two chances leave the global generators alike, it seeds them itself, and need not be made for each.
        first_chance = self._chances.get(after, chance)
        self._chances = {after: first_chance}
        self._draws_when_made = after != before and first_chance == chance
        self.made_for: int | None = chance  # None once a restore has brought in another instance's attributes
        self._is_new = True
        self._copiers: dict[tuple[str, bytes], Copier] = {}
        self.layers = [self.env]  # from the outermost wrapper inwards
        while isinstance(self.layers[-1], gymnasium.Wrapper):
            self.layers.append(self.layers[-1].env)
        _open.append(self)
        self.generators = Generators(self.layers)

    def prepare(self, chance: int, must_be_new: bool) -> None:
        """For a reset. One whose `__init__` draws, say, a maze from the global generators is made for that chance."""
        if (must_be_new and not self._is_new) or (self._draws_when_made and chance != self.made_for):
            self.close()
            self._make(chance)
        self._is_new = False


@contextmanager
def closing_environments() -> Iterator[None]:
    """Closes those that were made in the block."""
    token = _scope.set(scope := dict[str, dict[object, Any]]())
    try:
        yield
    finally:
        _scope.reset(token)
        for instance in [each for each in _open if each.scope is scope]:
            instance.close()


def findings_on(env_spec: EnvSpec) -> dict[object, Any]:
    """They last as long as the command, which then need not make a slow check twice."""
    scope = _scope.get()
    return {} if scope is None else scope.setdefault(repr((env_spec.id, env_spec.kwargs)), {})


@atexit.register
def close_all() -> None:
    for instance in _open[:]:
        instance.close()


@contextmanager
def _keeping_pygame() -> Iterator[None]:
    """Hold back `pygame.quit`, as one that is made anew for each episode cannot wait for the others to close."""
    from unittest.mock import patch  # slow to import

    with ExitStack() as stack:
        for name in ("pygame", "pygame.display", "pygame.font", "pygame.mixer"):
            if name in sys.modules:
                stack.enter_context(patch.object(sys.modules[name], "quit", lambda: None, create=True))
        yield
