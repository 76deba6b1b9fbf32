"""Sending a user's code to workers on machines that do not have the files."""

import importlib
import pickle
import sys
from collections.abc import Callable, Iterable
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec, NamespaceLoader, SourceFileLoader
from importlib.util import spec_from_loader
from pathlib import Path
from sysconfig import get_paths
from typing import Any, NamedTuple

from goexplore import registry
from goexplore.errors import OWN_PACKAGES

_NOT_SENT = {*OWN_PACKAGES, "__main__"}
_INSTALLED = {"site-packages", "dist-packages"}


class _Source(NamedTuple):
    path: str  # on the sender's machine, which is what a traceback should name
    text: bytes


class _Named(NamedTuple):
    """Unpickles as the thing of that name in that module."""

    module: str
    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        return _find, tuple(self)


def _find(module: str, name: str) -> Any:
    return registry.named_in(importlib.import_module(module), name)


def pack(build: Callable[[], object], references: Iterable[str]) -> bytes:
    """`build`, the FILE.py:NAME among the references, and every module of the user's that has been imported."""
    files = {reference: _load(reference) for reference in filter(registry.is_file_reference, references)}
    shared, *others = registry.for_workers()
    return pickle.dumps((_users_sources(), (shared | files, *others), pickle.dumps(build)))


def unpack(parcel: bytes) -> object:
    """In a worker: make that code importable, and return what `build` makes."""
    sources, known, build = pickle.loads(parcel)
    sys.meta_path.insert(0, _Importer(sources))
    registry.adopt(*known)
    return pickle.loads(build)()


def _load(reference: str) -> bytes:
    """A file keeps its module's name, as snapshots outside Atari refer to classes by that."""
    return pickle.dumps(_Named(registry.module_of_file(reference).__name__, reference.rpartition(":")[2]))


def _users_sources() -> dict[str, _Source]:
    sources = {}
    for name, module in list(sys.modules.items()):
        spec = getattr(module, "__dict__", {}).get("__spec__")
        if spec is None or spec.name != name or name.partition(".")[0] in _NOT_SENT:
            continue
        if isinstance(spec.loader, SourceFileLoader) and _is_users(path := Path(spec.origin)) and path.is_file():
            sources[name] = _Source(spec.origin, path.read_bytes())
        elif isinstance(spec.loader, NamespaceLoader):
            for folder in filter(_is_users, map(Path, spec.submodule_search_locations)):
                sources[name] = _Source(str(folder / "__init__.py"), b"")
    return sources


def _is_users(path: Path) -> bool:
    return _INSTALLED.isdisjoint(path.parts) and not path.is_relative_to(get_paths()["stdlib"])


class _Importer(MetaPathFinder, SourceLoader):  # type: ignore[misc]  # the stubs of its own bases disagree
    def __init__(self, sources: dict[str, _Source]) -> None:
        self._sources, self._texts = sources, dict(sources.values())

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return spec_from_loader(fullname, self) if fullname in self._sources else None

    def get_filename(self, fullname: str) -> str:
        return self._sources[fullname].path

    def get_data(self, path: str) -> bytes:
        return self._texts[path] if path in self._texts else Path(path).read_bytes()
