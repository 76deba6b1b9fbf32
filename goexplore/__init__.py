"""Go-Explore. The names in `__all__` are the whole public interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from goexplore.registration import register_tasks

if TYPE_CHECKING:
    from goexplore.api.copy import copy
    from goexplore.api.evaluate import evaluate, load_policy
    from goexplore.api.inspect import Run, inspect, open_run, query
    from goexplore.api.replay import export, replay, verify
    from goexplore.api.report import report
    from goexplore.api.run import resume, robustify, run, train
    from goexplore.cells.base import DYING
    from goexplore.comparison.compare import compare
    from goexplore.envs.simulator import GameState
    from goexplore.errors import GoExploreError

__all__ = [
    "DYING",
    "GameState",
    "GoExploreError",
    "Run",
    "compare",
    "copy",
    "evaluate",
    "export",
    "inspect",
    "load_policy",
    "open_run",
    "query",
    "replay",
    "report",
    "resume",
    "robustify",
    "run",
    "train",
    "verify",
]

# Imported on first use: torch takes seconds, and `--help` and the workers need none of this.
_HOMES = {
    "goexplore.errors": ("GoExploreError",),
    "goexplore.api.copy": ("copy",),
    "goexplore.api.evaluate": ("evaluate", "load_policy"),
    "goexplore.api.inspect": ("Run", "inspect", "open_run", "query"),
    "goexplore.api.replay": ("export", "replay", "verify"),
    "goexplore.api.report": ("report",),
    "goexplore.api.run": ("resume", "robustify", "run", "train"),
    "goexplore.cells.base": ("DYING",),
    "goexplore.comparison.compare": ("compare",),
    "goexplore.envs.simulator": ("GameState",),
}

register_tasks()


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # or type checkers would accept any name

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(home), name)
        raise AttributeError(f"module 'goexplore' has no attribute {name!r}")
