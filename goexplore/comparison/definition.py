"""What to compare: a TOML file, or the arguments that stand for one."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from goexplore.api.sources import Location
from goexplore.comparison.entries import (
    LIMITS,
    MOST_JOBS,
    TABLES,
    Environment,
    Method,
    choose,
    identify_environment,
    identify_method,
    name_of,
    read_entries,
    read_environment,
    read_method,
    refuse_unknown_keys,
)
from goexplore.errors import GoExploreError
from goexplore.settings import Settings, gather
from goexplore.units import parse_count

_KEYS = ("environments", "methods", "seeds", "evaluation_episodes", *LIMITS, *TABLES)
_DEFAULT_SEEDS, _MOST_SEEDS = 5, 1000
_DEFAULT_EPISODES, _MOST_EPISODES = 20, 100_000


class Definition(NamedTuple):
    environments: list[Environment]
    methods: list[Method]
    seeds: Sequence[int]
    evaluation_episodes: int


def define(file: Location | None, given: Mapping[str, Any], settings: Mapping[str, Any]) -> Definition:
    """What is given overrides the file. Its environments and methods may be the file's, by name, or new ones."""
    in_file, overrides = gather(file), gather(None, settings)
    refuse_unknown_keys(in_file, str(file), _KEYS)
    refuse_unknown_keys(overrides, "--set")
    overrides |= {name: given[name] for name in LIMITS if name in given}
    methods = [read_method(entry) for entry in choose("methods", in_file, given, identify_method)]
    # An environment may have settings for one of the file's methods that is not chosen this time.
    names = [*map(name_of, read_entries("methods", in_file)), *(method.name for method in methods)]
    known_methods = set(map(identify_method, names))
    environments = [
        read_environment(entry, in_file, overrides, known_methods)
        for entry in choose("environments", in_file, given, identify_environment)
    ]
    values = in_file | dict(given)
    seeds = _seeds(values.get("seeds", _DEFAULT_SEEDS))
    _refuse_repeats("environment", (each.name.lower() for each in environments))
    _refuse_repeats("method", (identify_method(each.name) for each in methods))
    if (count := len(environments) * len(methods) * len(seeds)) > MOST_JOBS:
        raise GoExploreError(f"That makes {count:,} jobs, and the limit is {MOST_JOBS:,}. Split the comparison.")
    return Definition(environments, methods, seeds, _episodes(values.get("evaluation_episodes", _DEFAULT_EPISODES)))


def _seeds(value: Any) -> Sequence[int]:
    """A count, a list, or as text `3,4` or `100-104`."""
    seeds: Sequence[Any]
    text = str(value).strip()
    if isinstance(value, list | tuple | range):
        seeds = value
    elif span := re.fullmatch(r"(\d{1,18})-(\d{1,18})", text):
        seeds = range(int(span[1]), int(span[2]) + 1)
    elif re.fullmatch(r"\d{1,18}", text):
        seeds = range(int(text))
    elif "," in text:
        seeds = text.removesuffix(",").split(",")
    else:
        raise GoExploreError(f"seeds must be a count, or the seeds, as in 3,4 or 100-104, not {value!r:.60}.")
    if not 1 <= len(seeds) <= _MOST_SEEDS:
        raise GoExploreError(f"There must be from 1 to {_MOST_SEEDS:,} seeds, not {len(seeds):,}.")
    checked = [Settings.parse({"seed": seed}).seed for seed in seeds]
    _refuse_repeats("seed", map(str, checked))
    return checked


def _episodes(value: object) -> int:
    count = 0 if str(value).strip() == "0" else parse_count(value, "evaluation_episodes")
    if count > _MOST_EPISODES:
        raise GoExploreError(f"evaluation_episodes must be at most {_MOST_EPISODES:,}, not {count:,}.")
    return count


def _refuse_repeats(kind: str, names: Iterable[str]) -> None:
    [(name, count)] = Counter(names).most_common(1)
    if count > 1:
        advice = "Remove one." if kind == "seed" else "Give each its own name."
        raise GoExploreError(f"The {kind} {name!r} is there {count} times. {advice}")
