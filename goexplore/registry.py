"""Finding things by name: built in, installed by another package, in a user's file, or given from Python."""

import difflib
import importlib.util
import pickle
import secrets
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from hashlib import blake2b
from importlib.machinery import SourceFileLoader
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from goexplore.errors import USERS_MODULE, GoExploreError

T = TypeVar("T")

IN_MEMORY = "python:"  # how the name of an object given from Python begins

# Objects given from Python, pickled for the workers. They are never stored.
shared: dict[str, bytes] = {}

_trusted: ContextVar[bool | set[str]] = ContextVar("trusted", default=False)

_LONGEST_LIST = 8


def suggestion(name: str, known: Iterable[str]) -> str:
    names = sorted(known)
    if len(names) <= _LONGEST_LIST:
        return f" Choose from {', '.join(names)}."
    typed, spellings = name.lower()[:100], {each.lower(): each for each in names}
    close = difflib.get_close_matches(typed, spellings, n=3, cutoff=0.6)
    close += [each for each in spellings if typed and typed in each and each not in close]
    return f" Did you mean {' or '.join(spellings[each] for each in close[:3])}?" if close else ""


def find(kind: str, name: str, built_in: Mapping[str, T]) -> T:
    if name in built_in:
        return built_in[name]
    if is_file_reference(name) or name.startswith(IN_MEMORY):
        return load_reference(name)  # type: ignore[no-any-return]
    offered = installed(f"{kind.removesuffix('s')}s")
    if name not in offered:
        raise GoExploreError(f"Unknown {kind} {name!r}.{suggestion(name, [*built_in, *offered])}")
    return offered[name].load()  # type: ignore[no-any-return]


@cache
def installed(kind: str) -> dict[str, EntryPoint]:
    """What other packages offer in the entry-point group `goexplore.KIND`. Nothing is imported until it is chosen."""
    return {each.name.lower(): each for each in entry_points(group=f"goexplore.{kind}")}


def share(thing: object, name: str | None = None) -> str:
    """Give an object a name, by which this process and its workers find it."""
    import cloudpickle

    label = getattr(thing, "__name__", type(thing).__name__).strip("<>")
    name = name or f"{IN_MEMORY}{label}-{secrets.token_hex(4)}"
    try:
        shared[name] = cloudpickle.dumps(thing)
    except (pickle.PicklingError, TypeError) as error:
        raise GoExploreError(f"{label} cannot be sent to the workers: {error}. Make that object inside it.") from error
    return name


def is_file_reference(name: str) -> bool:
    return name.rpartition(":")[0].lower().endswith(".py")


def absolute_reference(name: str, folder: Path = Path()) -> str:
    """The same name, fit to be stored: a file's path no longer depends on the working directory."""
    path, _, attribute = name.rpartition(":")
    return f"{(folder / Path(path).expanduser()).resolve()}:{attribute}" if is_file_reference(name) else name


@contextmanager
def trusting(everything: bool, typed: Iterable[object] = ()) -> Iterator[None]:
    """Let the code be loaded that a user has just typed the name of, or with `--trust` whatever a job names."""
    token = _trusted.set(everything or {absolute_reference(name) for name in typed if isinstance(name, str)})
    try:
        yield
    finally:
        _trusted.reset(token)


def require_trust(name: str) -> None:
    """Opening a job executes nothing. Every loader calls this, so a command that asks for no trust has none."""
    trusted = _trusted.get()
    if trusted is not True and name not in (trusted or ()):
        raise GoExploreError(f"This loads code from {name}. If you trust that, add --trust.")


def for_workers() -> tuple[dict[str, bytes], bool | set[str]]:
    """What a worker must `adopt`, to find the same things by the same names."""
    return shared, _trusted.get()


def adopt(objects: dict[str, bytes], trusted: bool | set[str]) -> None:
    shared.update(objects)
    _trusted.set(trusted)


def load_reference(name: str) -> Any:
    if name in shared:
        return _unpickle(shared[name])
    if not is_file_reference(name):
        raise GoExploreError(
            f"{name} was given from Python, and a run stores no code. "
            "Give it again from Python, as in goexplore.open_run(DIR, env=..., cells=...)."
        )
    require_trust(name)
    path, _, attribute = name.rpartition(":")
    if not Path(path).is_file():
        raise GoExploreError(f"{path} does not exist.")
    found = getattr(_import_file(Path(path).resolve(), Path(path).stat().st_mtime_ns), attribute, None)
    if not callable(found):
        raise GoExploreError(f"{path} defines no function or class named {attribute!r}.")
    return found


_unpickle = cache(pickle.loads)


@cache
def _import_file(path: Path, version: int) -> ModuleType:
    """Like a script, it may import its neighbours."""
    name = f"{USERS_MODULE}{abs(number_for(bytes(path)))}"
    spec = importlib.util.spec_from_file_location(name, path, loader=SourceFileLoader(name, str(path)))
    assert spec is not None and spec.loader is not None
    sys.path.append(str(path.parent))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def number_for(content: bytes) -> int:
    """It fits a signed 64-bit integer."""
    return int.from_bytes(blake2b(content, digest_size=8).digest(), signed=True)
