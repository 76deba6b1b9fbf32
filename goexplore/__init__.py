"""Go-Explore. The names in `__all__` are the whole public interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from goexplore.registration import register_tasks

if TYPE_CHECKING:
    from archive.errors import GoExploreError
    from goexplore.api.copying import copy
    from goexplore.api.evaluating import evaluate, load_policy
    from goexplore.api.inspecting import inspect, query
    from goexplore.api.replaying import export, replay, verify
    from goexplore.api.reporting import report
    from goexplore.api.running import resume, robustify, run, train
    from goexplore.api.tabulating import Run, open_run
    from goexplore.cells.base import DYING
    from goexplore.comparing.comparison import compare
    from goexplore.envs.simulator import GameState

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
    "archive.errors": ("GoExploreError",),
    "goexplore.api.copying": ("copy",),
    "goexplore.api.evaluating": ("evaluate", "load_policy"),
    "goexplore.api.inspecting": ("inspect", "query"),
    "goexplore.api.replaying": ("export", "replay", "verify"),
    "goexplore.api.reporting": ("report",),
    "goexplore.api.running": ("resume", "robustify", "run", "train"),
    "goexplore.api.tabulating": ("Run", "open_run"),
    "goexplore.cells.base": ("DYING",),
    "goexplore.comparing.comparison": ("compare",),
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
