"""Sending a job's code to workers on machines that do not have the user's files.

Only the modules that this code imports are sent: the script that starts a job may well have imported its owner's
credentials.
"""

import ast
import pickle
import re
import sys
from collections.abc import Collection, Iterator
from importlib import abc, import_module, machinery, metadata, util
from inspect import isclass, isfunction, ismodule
from io import BytesIO
from pathlib import Path
from sysconfig import get_paths
from typing import Any, NamedTuple

import cloudpickle
from gymnasium import Env
from gymnasium.envs.registration import EnvSpec as Registration

from archive import credentials
from goexplore import registry
from goexplore.envs.spec import EnvSpec
from goexplore.errors import OWN_PACKAGES
from goexplore.workers.serve import Build

_NOT_SENT = {*OWN_PACKAGES, "__main__"}
_INSTALLED = {"site-packages", "dist-packages"}


class _Source(NamedTuple):
    path: str  # on the sender's machine, which is what a traceback should name
    text: bytes


class Parcel:
    """The user's `sources` behind some references and environments, and the installed `packages` that they rest on."""

    def __init__(self, references: Collection[str], env_specs: Collection[EnvSpec]) -> None:
        self._references = references
        self.sources: dict[str, _Source] = {}  # by the module's name
        # Only modules that have been imported here count, so the environments are made first.
        waiting = [name for each in env_specs if each.traits.is_user_code for name in _behind_environment(each)]
        waiting += [name for reference in references for name in _behind_reference(reference)]
        seen = set()
        for name in waiting:
            if name in seen or name not in sys.modules or _top(name) in _NOT_SENT:
                continue
            seen.add(name)
            waiting.append(name.rpartition(".")[0])
            if source := _source_of(name):
                self.sources[name] = source
                waiting += _imported_in(ast.parse(source.text), sys.modules[name].__package__)
        self._secrets = credentials.values_in([each.kwargs for each in env_specs])  # known since they were made
        providers = metadata.packages_distributions()
        self.packages = {package for name in seen - self.sources.keys() for package in providers.get(_top(name), ())}

    def pack(self, build: Build, shares_files: bool = False) -> bytes:
        """With `build`, and the environments' secrets. A node that `shares_files` loads a user's files itself."""
        shared, scope, _ = registry.for_workers()
        named = {}
        for name in self._references:
            if name in shared:
                named[name] = shared[name]
            elif registry.is_file_reference(name) and not shares_files:
                # A file keeps its module's name, as snapshots outside Atari refer to classes by that.
                named[name] = pickle.dumps(_Named(registry.module_of_file(name).__name__, name.rpartition(":")[2]))
        return pickle.dumps((self.sources, (named, scope, self._secrets), pickle.dumps(build)))


def unpack(parcel: bytes) -> object:
    """In a worker: make that code importable, and return what `build` makes."""
    sources, known, build = pickle.loads(parcel)
    sys.meta_path.insert(0, _Importer(sources))
    registry.adopt(*known)
    return pickle.loads(build)()


class _Named(NamedTuple):
    """Unpickles as the thing of that name in that module."""

    module: str
    name: str

    def __reduce__(self) -> tuple[Any, ...]:
        return _find, tuple(self)


def _find(module: str, name: str) -> Any:
    return registry.named_in(import_module(module), name)


class _Importer(abc.MetaPathFinder, abc.SourceLoader):  # type: ignore[misc]  # the stubs of its own bases disagree
    def __init__(self, sources: dict[str, _Source]) -> None:
        self._sources = sources
        self._texts = dict(sources.values())

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> machinery.ModuleSpec | None:
        return util.spec_from_loader(fullname, self) if fullname in self._sources else None

    def get_filename(self, fullname: str) -> str:
        return self._sources[fullname].path

    def get_data(self, path: str) -> bytes:
        return self._texts[path] if path in self._texts else Path(path).read_bytes()


def _behind_environment(env_spec: EnvSpec) -> Iterator[str]:
    """The modules of its classes, and the libraries that an installed one has imported, such as MuJoCo."""
    env = env_spec.make()
    env.close()
    for name in {each.__module__ for each in type(env.unwrapped).__mro__ if issubclass(each, Env) and each is not Env}:
        yield name
        if name in sys.modules and _top(name) not in _NOT_SENT and not _source_of(name):
            origins = map(_origin_of, list(vars(sys.modules[name]).values()))
            yield from (origin for origin in origins if origin and not _source_of(origin))


def _behind_reference(reference: str) -> list[str]:
    if reference in registry.shared:
        finder = _ModuleFinder()
        finder.dump(registry.load_reference(reference))
        return finder.modules
    if registry.is_file_reference(reference):
        return [registry.module_of_file(reference).__name__]
    return [reference.rpartition(":")[0]]


class _ModuleFinder(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the modules that unpickling an object would import."""

    def __init__(self) -> None:
        super().__init__(BytesIO())
        self.modules: list[str] = []

    def persistent_id(self, thing: object) -> None:
        if isinstance(thing, Registration):
            entry_points = thing.entry_point, *(wrapper.entry_point for wrapper in thing.additional_wrappers)
            self.modules += [each.partition(":")[0] for each in entry_points if isinstance(each, str)]
        elif origin := _origin_of(thing):
            self.modules.append(origin)


def _origin_of(thing: object) -> str | None:
    if ismodule(thing):
        return thing.__name__
    if (isclass(thing) or isfunction(thing)) and "<" not in thing.__qualname__:  # a lambda travels by value
        return thing.__module__
    return None


def _imported_in(node: ast.AST, package: str | None) -> Iterator[str]:
    match node:
        case ast.If(test=ast.Compare(left=ast.Name(id="__name__"))):
            return  # this part runs only in a script
        case ast.Import(names=names):
            yield from (each.name for each in names)
        case ast.ImportFrom(module=module, names=names, level=level) if package or not level:
            base = util.resolve_name("." * level + (module or ""), package)
            yield from (base, *(f"{base}.{each.name}" for each in names))
        case ast.Call(func=func, args=[ast.Constant(value=str(name))]) if ast.unparse(func).endswith("import_module"):
            yield name
        case ast.Constant(value=str(text)) if re.fullmatch(r"[\w.]+:[\w./-]+", text):
            yield text.partition(":")[0]  # of an entry point, which Gymnasium imports
    for child in ast.iter_child_nodes(node):
        yield from _imported_in(child, package)


def _source_of(module: str) -> _Source | None:
    """None unless it is one of the user's own."""
    spec = getattr(sys.modules.get(module), "__dict__", {}).get("__spec__")
    if spec is None:
        return None
    if isinstance(spec.loader, machinery.SourceFileLoader) and _is_users(path := Path(spec.origin)) and path.is_file():
        return _Source(spec.origin, path.read_bytes())
    if isinstance(spec.loader, machinery.NamespaceLoader):
        for folder in filter(_is_users, map(Path, spec.submodule_search_locations)):
            return _Source(str(folder / "__init__.py"), b"")
    return None


def _is_users(path: Path) -> bool:
    return _INSTALLED.isdisjoint(path.parts) and not path.is_relative_to(get_paths()["stdlib"])


def _top(module: str) -> str:
    return module.partition(".")[0]
