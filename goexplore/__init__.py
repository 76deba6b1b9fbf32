"""Go-Explore. The names in `__all__` are the whole public interface."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from goexplore.errors import GoExploreError, refuse_own_name
from goexplore.registration import register_tasks

if TYPE_CHECKING:
    from goexplore.api.check import check
    from goexplore.api.copy import copy
    from goexplore.api.evaluate import evaluate, load_policy
    from goexplore.api.inspect import Run, inspect, open_run, query
    from goexplore.api.replay import export, replay, verify
    from goexplore.api.report import report
    from goexplore.api.run import resume, robustify, run, solve, train
    from goexplore.api.shorten import shorten
    from goexplore.cells.base import DYING
    from goexplore.comparison.compare import compare
    from goexplore.envs.simulator import GameState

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
    "api.check": ["check"],
    "api.copy": ["copy"],
    "api.evaluate": ["evaluate", "load_policy"],
    "api.inspect": ["Run", "inspect", "open_run", "query"],
    "api.replay": ["export", "replay", "verify"],
    "api.report": ["report"],
    "api.run": ["resume", "robustify", "run", "solve", "train"],
    "api.shorten": ["shorten"],
    "cells.base": ["DYING"],
    "comparison.compare": ["compare"],
    "envs.simulator": ["GameState"],
}

register_tasks()


def __dir__() -> list[str]:
    return __all__


def _refuse_shadows() -> None:
    """A script's own folder comes first on the path, so a file there can take the place of one of our packages."""
    for package in ("archive", "robustify"):
        if (spec := find_spec(package)) and spec.origin:
            refuse_own_name(package, Path(spec.origin).parents[1 if spec.submodule_search_locations else 0])


if not TYPE_CHECKING:  # or type checkers would accept any name

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                _refuse_shadows()
                return getattr(import_module(f"goexplore.{home}"), name)
        raise AttributeError(f"module 'goexplore' has no attribute {name!r}")
