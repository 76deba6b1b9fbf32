"""Go-Explore. The names in `__all__` are the whole public interface."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from goexplore.registration import register_tasks

if TYPE_CHECKING:
    from goexplore.api.check import check
    from goexplore.api.copy import copy
    from goexplore.api.evaluate import evaluate, load_policy
    from goexplore.api.inspect import Run, inspect, open_run, query
    from goexplore.api.replay import export, replay, verify
    from goexplore.api.report import report
    from goexplore.api.run import resume, robustify, run, train
    from goexplore.api.shorten import shorten
    from goexplore.api.solve import solve
    from goexplore.cells.base import DYING
    from goexplore.comparison.compare import compare
    from goexplore.envs.simulator import GameState
    from goexplore.errors import GoExploreError

__all__ = [
    "DYING",
    "GameState",
    "GoExploreError",
    "Run",
    "check",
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
    "shorten",
    "solve",
    "train",
    "verify",
]

# Imported on first use: torch takes seconds, and `--help` and the workers need none of this.
_HOMES = {
    "goexplore.errors": ("GoExploreError",),
    "goexplore.api.check": ("check",),
    "goexplore.api.copy": ("copy",),
    "goexplore.api.evaluate": ("evaluate", "load_policy"),
    "goexplore.api.inspect": ("Run", "inspect", "open_run", "query"),
    "goexplore.api.replay": ("export", "replay", "verify"),
    "goexplore.api.report": ("report",),
    "goexplore.api.run": ("resume", "robustify", "run", "train"),
    "goexplore.api.shorten": ("shorten",),
    "goexplore.api.solve": ("solve",),
    "goexplore.cells.base": ("DYING",),
    "goexplore.comparison.compare": ("compare",),
    "goexplore.envs.simulator": ("GameState",),
}

register_tasks()


def __dir__() -> list[str]:
    return __all__


def _refuse_shadows() -> None:
    """A script's own folder comes first on the path, so a file there can take the place of one of our packages."""
    from goexplore.shadows import refuse_own_name

    for package in ("archive", "robustify"):
        if (spec := find_spec(package)) and spec.origin:
            refuse_own_name(package, Path(spec.origin).parents[1 if spec.submodule_search_locations else 0])


if not TYPE_CHECKING:  # or type checkers would accept any name

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                if name != "GoExploreError":
                    _refuse_shadows()
                return getattr(import_module(home), name)
        raise AttributeError(f"module 'goexplore' has no attribute {name!r}")
