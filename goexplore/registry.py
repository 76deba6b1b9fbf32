"""Finding things by name: built in, installed by another package, in a user's file, or given from Python."""

import difflib
import importlib.util
import os
import pickle
import re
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
from typing import Any, NamedTuple, TypeVar

from archive import credentials
from goexplore import projects
from goexplore.errors import OWN_PACKAGES, USERS_MODULE, GoExploreError, is_users_file, refuse_own_name

T = TypeVar("T")

IN_MEMORY = "python:"  # how the name of an object given from Python begins

# Objects given from Python, pickled for the workers. They are never stored.
shared: dict[str, bytes] = {}


class _Scope(NamedTuple):
    trusts_all: bool = False
    typed: frozenset[str] = frozenset()
    near: tuple[Path, ...] = ()  # the jobs and demonstrations in hand, beside which their files are looked for


_scope = ContextVar("scope", default=_Scope())  # noqa: B039 (it cannot be changed)
_originals: dict[str, object] = {}  # of `shared`

PORTING = (
    "Port it to Gymnasium, whose reset returns (observation, info) and whose step five values, "
    "or wrap it in shimmy's GymV21CompatibilityV0."
)

_LONGEST_LIST = 8
_KEPT = (*OWN_PACKAGES, "__main__")  # modules that are never imported anew


def suggestion(name: str, known: Iterable[str]) -> str:
    names = sorted(known)
    if len(names) <= _LONGEST_LIST:
        return f" Choose from {', '.join(names)}."
    typed = name.lower()[:100]
    spellings = {each.lower(): each for each in names}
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
    _originals[name] = thing
    return name


def usual_name(name: str) -> str:
    """One for all names of the same code: a file's present path, or the first name of an object given twice."""
    if name.startswith(IN_MEMORY) and name in _originals:
        given = (other for other in _originals if other.startswith(IN_MEMORY) and other in shared)
        return next(
            (other for other in given if _originals[other] == _originals[name] or shared[other] == shared.get(name)),
            name,
        )
    return f"{locate(name)}:{name.rpartition(':')[2]}" if is_file_reference(name) else name


def is_file_reference(name: str) -> bool:
    return name.rpartition(":")[0].lower().endswith(".py")


def absolute_reference(name: str, folder: Path = Path()) -> str:
    """The same name, fit to be stored: a file's path no longer depends on the working directory."""
    path, _, attribute = name.rpartition(":")
    return f"{(folder / Path(path).expanduser()).resolve()}:{attribute}" if is_file_reference(name) else name


def relative_reference(name: str, folder: Path) -> str:
    """The same name, fit to be handed on in a file in that folder."""
    if not is_file_reference(name):
        return name
    path, _, attribute = usual_name(name).rpartition(":")
    is_on_the_same_drive = Path(path).drive == folder.resolve().drive
    relative = os.path.relpath(path, folder.resolve()) if is_on_the_same_drive else Path(path).name
    return f"{Path(relative).as_posix()}:{attribute}"


def locate(name: str) -> Path:
    """The file of a FILE.py:NAME. One that the user has just typed is never swapped for a job's own copy."""
    scope = _scope.get()
    return projects.locate(name.rpartition(":")[0], () if name in scope.typed else scope.near)


@contextmanager
def trusting(everything: bool, typed: Iterable[object] = (), near: Iterable[Path] = ()) -> Iterator[None]:
    """Let the code be loaded that a user has just typed the name of, or with `--trust` whatever a job names."""
    names = frozenset(absolute_reference(name) for name in typed if isinstance(name, str))
    token = _scope.set(_Scope(everything, names, (*(each.resolve() for each in near), *_scope.get().near)))
    try:
        yield
    finally:
        _scope.reset(token)


def require_trust(name: str) -> None:
    """Opening a job executes nothing. Every loader calls this, so a command that asks for no trust has none."""
    scope = _scope.get()
    if not scope.trusts_all and name not in scope.typed:
        raise GoExploreError(f"This loads code from {usual_name(name)}. If you trust that, add --trust.")


def for_workers() -> tuple[dict[str, bytes], _Scope, dict[str, Any]]:
    """What a worker must `adopt`, to find the same things by the same names."""
    return shared, _scope.get(), credentials.known


def adopt(objects: dict[str, bytes], scope: _Scope, secret_values: dict[str, Any]) -> None:
    shared.update(objects)
    _scope.set(scope)
    credentials.known.update(secret_values)


def load_reference(name: str) -> Any:
    if name in shared:
        return _unpickle(shared[name])
    if not is_file_reference(name):
        raise GoExploreError(
            f"{name} was given from Python, and a run stores no code. "
            "Give it again from Python, as in goexplore.open_run(DIR, env=..., cells=...)."
        )
    return named_in(module_of_file(name), name.rpartition(":")[2])


def module_of_file(name: str) -> ModuleType:
    require_trust(name)
    path = locate(name)
    if not path.is_file():
        raise GoExploreError(f"{path} does not exist. If it has moved, run this command in its new folder.")
    return _import_file(path.resolve(), path.stat().st_mtime_ns)


def named_in(module: ModuleType, name: str) -> Any:
    """A function or a class, or the spec of an environment that the module registers."""
    if callable(found := getattr(module, name, None)):
        return found
    if not name.isidentifier() and "gymnasium" in sys.modules and name in sys.modules["gymnasium"].registry:
        return sys.modules["gymnasium"].registry[name]
    defined = [key for key, each in vars(module).items() if getattr(each, "__module__", None) == module.__name__]
    hint = suggestion(name, defined) if defined else ""
    raise GoExploreError(
        f"{module.__file__} defines no function or class named {name!r}, and registers no such id.{hint}"
    )


@contextmanager
def importing_from(folder: Path) -> Iterator[None]:
    """For a user's code, whose imports may go wrong in ways that its traceback would not explain."""
    try:
        yield
    except ImportError as error:
        refuse_own_name((error.name or "").partition(".")[0], folder)
        if error.name == "gym":
            raise GoExploreError(f"This code is written for the old `gym` package. {PORTING}") from None
        raise


_unpickle = cache(pickle.loads)


@cache
def _import_file(path: Path, version: int) -> ModuleType:
    """Like a script, it may import its neighbours. If it does so by relative names, it is imported in its package."""
    source = path.read_bytes()
    for module in re.findall(rb"^\s*(?:from|import) (\w+)", source, re.MULTILINE):
        refuse_own_name(module.decode(), path.parent)
    _search_in(path.parent, path)
    with importing_from(path.parent):
        if re.search(rb"^from \.", source, re.MULTILINE):
            root = next(each for each in path.parents[1:] if not (each / "__init__.py").exists())
            _search_in(root, path)
            return importlib.import_module(".".join(path.relative_to(root).with_suffix("").parts))
        name = f"{USERS_MODULE}{abs(number_for(bytes(path)))}"
        spec = importlib.util.spec_from_file_location(name, path, loader=SourceFileLoader(name, str(path)))
        assert spec is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        # Python's cache of bytecode would miss an edit that keeps the file's size and is made within a second.
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    return module


def _search_in(folder: Path, file: Path) -> None:
    """Let imports find that folder's modules: after those installed, but before those of another copy of the file."""

    def has_another_copy(other: Path) -> bool:
        namesake = other.resolve() / file.relative_to(folder)
        return namesake != file and is_users_file(str(namesake)) and namesake.is_file()

    place = next((at for at, each in enumerate(sys.path) if has_another_copy(Path(each))), len(sys.path))
    sys.path.insert(place, str(folder))
    for neighbour in {each.stem for each in folder.iterdir()}.intersection(sys.modules).difference(_KEPT):
        module = sys.modules[neighbour]
        found_at = next(iter(getattr(module, "__path__", ())), None) or getattr(module, "__file__", None)
        if found_at and has_another_copy(Path(found_at).parent):
            for name in [name for name in sys.modules if name.partition(".")[0] == neighbour]:
                del sys.modules[name]
            _import_file.cache_clear()  # the other copy's files hold on to those modules


def number_for(content: bytes) -> int:
    """It fits a signed 64-bit integer."""
    return int.from_bytes(blake2b(content, digest_size=8).digest(), signed=True)
