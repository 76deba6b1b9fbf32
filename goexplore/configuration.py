"""Settings as a user gives them: in a TOML file and by name, in any letter case."""

import tomllib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from archive.errors import GoExploreError
from goexplore.files import read_text

_LARGEST_CONFIG = 1_000_000  # bytes
_TABLES = ("robustify", "agent", "env")


def gather(config: str | PathLike[str] | None, given: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """A file's settings, overridden by the given ones. Those in a table get its name as a prefix."""
    return _flatten({} if config is None else _read_config(Path(config))) | _flatten(given or {})


def split_off(table: str, values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings without a table's prefix, and those that had it."""
    prefix = f"{table}."
    return (
        {name: value for name, value in values.items() if not name.startswith(prefix)},
        {name.removeprefix(prefix): value for name, value in values.items() if name.startswith(prefix)},
    )


def _read_config(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, _LARGEST_CONFIG))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise GoExploreError(f"{path} is not valid TOML: {error}.") from None


def _flatten(values: Mapping[str, Any], table: str = "") -> dict[str, Any]:
    """`{"robustify": {"Obs": "RAM"}}` -> `{"robustify.obs": "ram"}`. What is for the environment stays as typed."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        typed = table + key.strip()
        name = typed.lower().replace("-", "_")
        if name.startswith("env."):
            found = {f"env.{typed[4:]}": value}
        elif name in _TABLES and isinstance(value, Mapping):
            found = _flatten(value, f"{name}.")
        else:
            found = {name: value.strip().lower() if isinstance(value, str) and ":" not in value else value}
        if twice := found.keys() & flat:
            raise GoExploreError(f"The setting {min(twice)} is given twice, in two spellings.")
        flat |= found
    return flat
