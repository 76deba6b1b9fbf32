"""Refusing a user's module that has the name of one of our packages. This must import none of those."""

from pathlib import Path

from goexplore.errors import OWN_PACKAGES, GoExploreError


def refuse_own_name(module: str, folder: Path) -> None:
    """Python has one module of each name, and goexplore has taken this one."""
    ours = Path(__file__).resolve().parents[1]
    for path in (folder / f"{module}.py", folder / module / "__init__.py"):
        if module in OWN_PACKAGES and path.is_file() and folder.resolve() != ours:
            raise GoExploreError(f"{path} has the name of goexplore's own module `{module}`. Rename it.")
