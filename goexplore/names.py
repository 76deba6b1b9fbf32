"""Finding things by name: built-in ones, with a suggestion on a miss, and a user's, as FILE.py:NAME."""

import difflib
import importlib.util
import sys
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from archive.errors import GoExploreError

T = TypeVar("T")

_LONGEST_LIST = 8


def suggestion(name: str, known: Iterable[str]) -> str:
    names = sorted(known)
    if len(names) <= _LONGEST_LIST:
        return f" Choose from {', '.join(names)}."
    typed = name.lower()[:100]
    close = difflib.get_close_matches(typed, names, n=3, cutoff=0.6)
    close += [known for known in names if typed and typed in known and known not in close]
    return f" Did you mean {' or '.join(close[:3])}?" if close else ""


def find(kind: str, name: str, built_in: Mapping[str, T]) -> T:
    if is_file_reference(name):
        return load_reference(name)  # type: ignore[no-any-return]
    if name not in built_in:
        raise GoExploreError(f"Unknown {kind} {name!r}.{suggestion(name, built_in)}")
    return built_in[name]


def is_file_reference(name: str) -> bool:
    return name.rpartition(":")[0].endswith(".py")


def absolute_reference(name: str) -> str:
    """The same name, fit to be stored: a file's path no longer depends on the working directory."""
    path, _, attribute = name.rpartition(":")
    return f"{Path(path).resolve()}:{attribute}" if is_file_reference(name) else name


def require_trust(names: Iterable[str], trust: bool) -> None:
    """Opening a run executes nothing: code that only the run names needs the user's word."""
    for name in filter(is_file_reference, names):
        if not trust:
            raise GoExploreError(f"This run loads code from {name}. If you trust that file, add --trust.")


def load_reference(name: str) -> Any:
    path, _, attribute = name.rpartition(":")
    found = getattr(_import_file(Path(path)), attribute, None)
    if not callable(found):
        raise GoExploreError(f"{path} defines no function or class named {attribute!r}.")
    return found


@cache
def _import_file(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"goexplore_user_{path.stem}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise GoExploreError(f"{path} does not exist.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@cache
def installed(kind: str) -> dict[str, EntryPoint]:
    """What other packages offer in the entry-point group `goexplore.KIND`. Nothing is imported until it is chosen."""
    return {each.name: each for each in entry_points(group=f"goexplore.{kind}")}
