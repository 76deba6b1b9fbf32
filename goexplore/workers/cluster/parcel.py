"""Sending a user's code to workers on machines that do not have the files."""

import importlib
import pickle
import sys
from collections.abc import Callable, Collection
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_loader
from pathlib import Path
from typing import Any, NamedTuple

from archive import credentials
from goexplore import registry
from goexplore.envs.spec import EnvSpec
from goexplore.workers.cluster.imports import Source


class _Named(NamedTuple):
    """Unpickles as the thing of that name in that module."""

    module: str
    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        return _find, tuple(self)


def _find(module: str, name: str) -> Any:
    return registry.named_in(importlib.import_module(module), name)


def pack(
    build: Callable[[], object], references: Collection[str], sources: dict[str, Source], env_specs: Collection[EnvSpec]
) -> bytes:
    """`build`, the code that the references name, the user's modules that it needs, and the environments' secrets."""
    shared, scope, _ = registry.for_workers()
    secrets = credentials.values_in([each.kwargs for each in env_specs])
    named = {name: shared[name] for name in references if name in shared}
    named |= {name: _load(name) for name in filter(registry.is_file_reference, references)}
    return pickle.dumps((sources, (named, scope, secrets), pickle.dumps(build)))


def unpack(parcel: bytes) -> object:
    """In a worker: make that code importable, and return what `build` makes."""
    sources, known, build = pickle.loads(parcel)
    sys.meta_path.insert(0, _Importer(sources))
    registry.adopt(*known)
    return pickle.loads(build)()


def _load(reference: str) -> bytes:
    """A file keeps its module's name, as snapshots outside Atari refer to classes by that."""
    return pickle.dumps(_Named(registry.module_of_file(reference).__name__, reference.rpartition(":")[2]))


class _Importer(MetaPathFinder, SourceLoader):  # type: ignore[misc]  # the stubs of its own bases disagree
    def __init__(self, sources: dict[str, Source]) -> None:
        self._sources = sources
        self._texts = dict(sources.values())

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return spec_from_loader(fullname, self) if fullname in self._sources else None

    def get_filename(self, fullname: str) -> str:
        return self._sources[fullname].path

    def get_data(self, path: str) -> bytes:
        return self._texts[path] if path in self._texts else Path(path).read_bytes()
