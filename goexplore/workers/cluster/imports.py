"""Which of a user's modules a job's code imports, and which installed packages it rests on.

Nothing else is sent to a cluster: the script that starts a job may well have imported its owner's credentials.
"""

import ast
import re
import sys
from collections.abc import Iterable, Iterator
from importlib.machinery import NamespaceLoader, SourceFileLoader
from importlib.metadata import packages_distributions
from importlib.util import resolve_name
from inspect import getmodule, isclass, isfunction, ismodule
from io import BytesIO
from pathlib import Path
from sysconfig import get_paths
from types import ModuleType
from typing import NamedTuple

import cloudpickle
from gymnasium import Env
from gymnasium.envs.registration import EnvSpec as Registration

from goexplore import registry
from goexplore.envs.spec import EnvSpec
from goexplore.errors import OWN_PACKAGES

_NOT_SENT = {*OWN_PACKAGES, "__main__"}
_INSTALLED = {"site-packages", "dist-packages"}


class Source(NamedTuple):
    path: str  # on the sender's machine, which is what a traceback should name
    text: bytes


class Imports(NamedTuple):
    sources: dict[str, Source]  # by the module's name
    packages: list[str]


def imports_of(references: Iterable[str], env_specs: Iterable[EnvSpec]) -> Imports:
    """Only modules that have been imported here count, so the environments are made first."""
    waiting = [name for env_spec in env_specs if env_spec.traits.is_user_code for name in _behind_environment(env_spec)]
    waiting += [name for reference in references for name in _behind_reference(reference)]
    sources: dict[str, Source] = {}
    seen = set()
    while waiting:
        name = waiting.pop()
        if name in seen or name not in sys.modules or name.partition(".")[0] in _NOT_SENT:
            continue
        seen.add(name)
        waiting.append(name.rpartition(".")[0])
        if source := _source_of(sys.modules[name]):
            sources[name] = source
            waiting += _imported_in(ast.parse(source.text), sys.modules[name].__package__)
    providers = packages_distributions()
    installed = {name.partition(".")[0] for name in seen - sources.keys()}
    return Imports(sources, sorted({package for name in installed for package in providers.get(name, ())}))


def _behind_environment(env_spec: EnvSpec) -> Iterator[str]:
    """The modules of its classes, and the libraries that an installed one has imported, such as MuJoCo."""
    env = env_spec.make()
    env.close()
    classes = [each for each in type(env.unwrapped).__mro__ if issubclass(each, Env) and each is not Env]
    for module in filter(None, map(getmodule, classes)):
        yield module.__name__
        if module.__name__.partition(".")[0] not in _NOT_SENT and not _source_of(module):
            for each in list(vars(module).values()):
                if (origin := _origin_of(each)) and not _source_of(sys.modules.get(origin)):
                    yield origin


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
            base = resolve_name("." * level + (module or ""), package)
            yield from (base, *(f"{base}.{each.name}" for each in names))
        case ast.Call(func=func, args=[ast.Constant(value=str(name))]) if ast.unparse(func).endswith("import_module"):
            yield name
        case ast.Constant(value=str(text)) if re.fullmatch(r"[\w.]+:[\w./-]+", text):
            yield text.partition(":")[0]  # of an entry point, which Gymnasium imports
    for child in ast.iter_child_nodes(node):
        yield from _imported_in(child, package)


def _source_of(module: ModuleType | None) -> Source | None:
    """None unless it is one of the user's own."""
    spec = getattr(module, "__dict__", {}).get("__spec__")
    if spec is None:
        return None
    if isinstance(spec.loader, SourceFileLoader) and _is_users(path := Path(spec.origin)) and path.is_file():
        return Source(spec.origin, path.read_bytes())
    if isinstance(spec.loader, NamespaceLoader):
        for folder in filter(_is_users, map(Path, spec.submodule_search_locations)):
            return Source(str(folder / "__init__.py"), b"")
    return None


def _is_users(path: Path) -> bool:
    return _INSTALLED.isdisjoint(path.parts) and not path.is_relative_to(get_paths()["stdlib"])
