"""A comparison's lists of environments and methods. Each entry is text or a table."""

from collections.abc import Callable, Mapping
from typing import Any

from archive.errors import GoExploreError
from goexplore.configuration import gather

Values = dict[str, Any]
Entry = str | Mapping[str, Any]

MOST_JOBS = 10_000

_LONGEST_NAME = 200


def read_entries(key: str, values: Mapping[str, Any]) -> list[Entry]:
    found = values.get(key, [])
    entries = [found] if isinstance(found, str) else found
    if not isinstance(entries, list | tuple) or not all(isinstance(each, str | Mapping) for each in entries):
        raise GoExploreError(f'{key} must be a list of names or tables: {key} = ["..."], or [[{key}]] above each.')
    if len(entries) > MOST_JOBS:
        raise GoExploreError(f"There are {len(entries):,} {key}, and the limit is {MOST_JOBS:,} jobs.")
    return [each.strip() if isinstance(each, str) else _in_lower_case(each) for each in entries]


def choose(
    key: str, in_file: Mapping[str, Any], given: Mapping[str, Any], identify: Callable[[str], str]
) -> list[Entry]:
    """The given entries, or else the file's. A given name picks the file's entry that `identify` finds alike."""
    offered, wanted = read_entries(key, in_file), read_entries(key, given)
    if not (offered or wanted):
        flag = "--env" if key == "environments" else "--method"
        raise GoExploreError(f"There are no {key} to compare. List them in a TOML file, or give {flag}.")
    if not (offered and wanted):
        return offered or wanted
    by_name = {identify(name_of(entry)): entry for entry in offered}
    return [by_name.get(identify(each), each) if isinstance(each, str) else each for each in wanted]


def name_of(entry: Entry) -> str:
    name = entry if isinstance(entry, str) else str(entry.get("name", entry.get("use", entry.get("id", "")))).strip()
    if not 0 < len(name) <= _LONGEST_NAME:
        raise GoExploreError(f"Each entry needs a name or an id of 1 to {_LONGEST_NAME} characters, not {name!r:.60}.")
    return name


def _in_lower_case(table: Mapping[str, Any]) -> Values:
    """But for names and ids, which stay as typed."""
    typed = {key.strip().lower(): value for key, value in table.items()}
    return gather(None, table) | {key: typed[key] for key in typed.keys() & {"name", "id"}}
