"""One of a comparison's environments, with the limits and the settings that hold there."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from archive.errors import GoExploreError
from goexplore.comparing.entries import Entry, Values, name_of
from goexplore.comparing.methods import Method, identify_method
from goexplore.configuration import gather
from goexplore.envs.recipes import Recipe
from goexplore.limits import parse_limits
from goexplore.names import suggestion

LIMITS = ("frames", "time", "goal")
TABLES = ("train", "run", "env")  # settings for agents alone, for Go-Explore, and for the environment


class Environment(NamedTuple):
    name: str
    id: str
    frames: int | None
    seconds: float | None
    goal: float | None
    tables: dict[str, Values]  # by the names in TABLES
    for_methods: dict[str, Values]  # by `identify_method`

    def settings_for(self, method: Method) -> Values:
        common = self.tables["run" if method.restores else "train"] | self.tables["env"]
        return common | method.settings | self.for_methods.get(identify_method(method.name), {})


def identify_environment(name: str) -> str:
    """What all spellings of a name share, such as `ms_pacman` and `ALE/MsPacman-v5`."""
    try:
        return Recipe.of(name).id
    except GoExploreError:  # a name of the user's own
        return name.lower()


def read_environment(entry: Entry, common: Values, overrides: Values, methods: set[str]) -> Environment:
    """Its own values win over the common ones, and the overrides over both."""
    name, own = name_of(entry), {} if isinstance(entry, str) else dict(entry)
    refuse_unknown_keys(own, repr(name), ("name", "id", "methods", *LIMITS, *TABLES))
    typed, values = str(own.get("id", name)).strip(), common | own | overrides
    gymnasium_id = Recipe.of(typed).id
    goal = [f"score={values['goal']}"] if "goal" in values else []
    if goal and not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d\d?)?", str(values["goal"]).strip().lower()):
        raise GoExploreError(f"goal must be a score, such as 0.5 or 400, not {values['goal']!r:.60}.")
    limits = parse_limits(values.get("frames"), values.get("time"), goal, ("score",))
    if not limits.keys() & {"frames", "seconds"}:
        raise GoExploreError(f"Jobs in {name!r} would never end. Give frames or time.")
    for_methods: dict[str, Values] = {}
    for key, table in _table(own.get("methods", {}), "methods").items():
        if (method := identify_method(key)) not in methods:
            hint = suggestion(method, methods)
            raise GoExploreError(f"{name!r} has settings for {key!r:.60}, which is no method.{hint}")
        for_methods.setdefault(method, {}).update(gather(None, _table(table, f"methods.{method}")))
    return Environment(
        gymnasium_id if name == typed else name,
        gymnasium_id,
        int(limits["frames"]) if "frames" in limits else None,
        limits.get("seconds"),
        limits.get("score"),
        {table: _settings(table, common) | _settings(table, own) | _settings(table, overrides) for table in TABLES},
        for_methods,
    )


def refuse_unknown_keys(values: Values, place: str, known: Sequence[str] = ()) -> None:
    """The tables of settings are known everywhere."""
    for key in values:
        if key not in known and key.partition(".")[0] not in TABLES:
            hint = suggestion(key, known) if known else ""
            advice = hint or f" A setting is written train.{key:.60} for agents alone, or run.{key:.60} for Go-Explore."
            raise GoExploreError(f"Unknown key {key!r:.60} in {place}.{advice}")


def _settings(table: str, values: Values) -> Values:
    """Those written `[train]` and `games = 8`, or `"train.games" = 8`. An environment's keep their prefix."""
    prefix = f"{table}."
    dotted = {key.removeprefix(prefix): value for key, value in values.items() if key.startswith(prefix)}
    found = {**_table(values.get(table, {}), table), **dotted}
    return gather(None, {table: found} if table == "env" else found)


def _table(value: object, name: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise GoExploreError(f"{name} must be a table of settings here, not {value!r:.60}.")
    return value
