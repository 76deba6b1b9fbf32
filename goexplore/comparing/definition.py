"""What to compare: a TOML file, or the arguments that stand for one."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from archive.errors import GoExploreError
from goexplore.agents.catalogue import all_agents, is_agent
from goexplore.api.folders import Location
from goexplore.envs.recipes import Recipe
from goexplore.limits import parse_limits
from goexplore.names import suggestion
from goexplore.quantities import parse_count
from goexplore.settings import Settings, gather

GO_EXPLORE = "go-explore"
MOST_JOBS, MOST_SEEDS, MOST_EPISODES = 10_000, 1000, 100_000

Values = dict[str, Any]
Entry = str | Mapping[str, Any]

_LIMITS = ("frames", "time", "goal")
_TABLES = ("train", "run", "env")  # settings for agents alone, for Go-Explore, and for the environment
_DEFAULT_SEEDS, _DEFAULT_EPISODES = 5, 20
_LONGEST_NAME = 200


class Method(NamedTuple):
    name: str
    use: str  # an agent, or GO_EXPLORE
    robustify_frames: int | None
    settings: Values

    @property
    def restores(self) -> bool:
        return self.use == GO_EXPLORE


class Environment(NamedTuple):
    name: str
    id: str
    frames: int | None
    seconds: float | None
    goal: float | None
    tables: dict[str, Values]  # by the names in _TABLES
    for_methods: dict[str, Values]  # by a method's name, in lower case

    def settings_for(self, method: Method) -> Values:
        common = self.tables["run" if method.restores else "train"] | self.tables["env"]
        return common | method.settings | self.for_methods.get(method.name.lower(), {})


class Definition(NamedTuple):
    environments: list[Environment]
    methods: list[Method]
    seeds: Sequence[int]
    evaluation_episodes: int


def define(file: Location | None, given: Mapping[str, Any], settings: Mapping[str, Any]) -> Definition:
    """What is given overrides the file. Its environments and methods may be the file's, by name, or new ones."""
    known = ("environments", "methods", "seeds", "evaluation_episodes", *_LIMITS, *_TABLES)
    in_file = _only(known, gather(file), str(file))
    overrides = {name: given[name] for name in _LIMITS if name in given} | _only(
        _TABLES, gather(None, settings), "--set"
    )
    offered = _entries("methods", in_file)
    methods = [_method(entry) for entry in _choose(offered, given, "methods")]
    names = {name.lower() for name in (*map(_name_of, offered), *(method.name for method in methods))}
    environments = [
        _environment(entry, in_file, overrides, names)
        for entry in _choose(_entries("environments", in_file), given, "environments")
    ]
    values = in_file | dict(given)
    seeds = _seeds(values.get("seeds", _DEFAULT_SEEDS))
    _refuse_repeats("environment", (each.name for each in environments))
    _refuse_repeats("method", (each.name for each in methods))
    if (count := len(environments) * len(methods) * len(seeds)) > MOST_JOBS:
        raise GoExploreError(f"That makes {count:,} jobs, and the limit is {MOST_JOBS:,}. Split the comparison.")
    return Definition(environments, methods, seeds, _episodes(values.get("evaluation_episodes", _DEFAULT_EPISODES)))


def _entries(key: str, values: Mapping[str, Any]) -> list[Entry]:
    found = values.get(key, [])
    entries = [found] if isinstance(found, str) else found
    if not isinstance(entries, list | tuple) or not all(isinstance(each, str | Mapping) for each in entries):
        raise GoExploreError(f'{key} must be a list of names or tables: {key} = ["..."], or [[{key}]] above each.')
    if len(entries) > MOST_JOBS:
        raise GoExploreError(f"There are {len(entries):,} {key}, and the limit is {MOST_JOBS:,} jobs.")
    return [each.strip() if isinstance(each, str) else _tidy(each) for each in entries]


def _tidy(table: Mapping[str, Any]) -> Values:
    """Settings go to lower case, but names and ids stay as typed."""
    typed = {key.strip().lower(): value for key, value in table.items()}
    return gather(None, table) | {key: typed[key] for key in typed.keys() & {"name", "id"}}


def _choose(offered: list[Entry], given: Mapping[str, Any], key: str) -> list[Entry]:
    by_name = {_name_of(entry).lower(): entry for entry in offered}
    chosen = [by_name.get(each.lower(), each) if isinstance(each, str) else each for each in _entries(key, given)]
    if not (chosen or offered):
        flag = "--env" if key == "environments" else "--method"
        raise GoExploreError(f"There are no {key} to compare. List them in a TOML file, or give {flag}.")
    return chosen or offered


def _name_of(entry: Entry) -> str:
    name = entry if isinstance(entry, str) else str(entry.get("name", entry.get("use", entry.get("id", "")))).strip()
    if not 0 < len(name) <= _LONGEST_NAME:
        raise GoExploreError(f"Each entry needs a name or an id of 1 to {_LONGEST_NAME} characters, not {name!r:.60}.")
    return name


def _method(entry: Entry) -> Method:
    name = _name_of(entry)
    values = _from_words(entry) if isinstance(entry, str) else dict(entry)
    values.pop("name", None)
    typed = str(values.pop("use", name))
    use = re.sub(r"[_ ]", "-", typed.strip().lower()).replace("goexplore", GO_EXPLORE)
    if use != GO_EXPLORE and not is_agent(use):
        hint = (
            suggestion(use, [GO_EXPLORE, *all_agents()]) or f" Use {GO_EXPLORE}, or one from `goexplore list agents`."
        )
        lacks_use = not isinstance(entry, str) and "use" not in entry
        advice = ' Its table needs a key such as use = "ppo".' if lacks_use else hint
        raise GoExploreError(f"Unknown method {typed!r:.60}.{advice}")
    frames = values.pop("robustify_frames", None)
    if frames is not None and use != GO_EXPLORE:
        raise GoExploreError(f"robustify_frames is for {GO_EXPLORE}, and {name!r} is an agent alone.")
    robustify_frames = None if frames is None else parse_count(frames, "robustify_frames")
    return Method(use if name == typed else name, use, robustify_frames, values)


def _from_words(text: str) -> Values:
    """`go-explore explorer=rnd` -> `{"use": "go-explore", "explorer": "rnd"}`"""
    try:
        use, *pairs = shlex.split(text)
        values = gather(None, dict(pair.split("=", 1) for pair in pairs))
    except ValueError:
        raise GoExploreError(f"A method is written NAME KEY=VALUE ..., not {text!r:.60}.") from None
    for key in values:
        if key.startswith("env."):
            raise GoExploreError(f"{key} needs a type, so give it with --set or in a table, and not in {text!r:.60}.")
    return values | {"use": use}


def _environment(entry: Entry, common: Values, overrides: Values, methods: set[str]) -> Environment:
    name = _name_of(entry)
    own = _only(("name", "id", "methods", *_LIMITS, *_TABLES), {} if isinstance(entry, str) else entry, name)
    typed, values = str(own.get("id", name)).strip(), common | own | overrides
    gymnasium_id = Recipe.of(typed).id
    goal = [f"score={values['goal']}"] if "goal" in values else []
    if goal and not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d\d?)?", str(values["goal"]).strip().lower()):
        raise GoExploreError(f"goal must be a score, such as 0.5 or 400, not {values['goal']!r:.60}.")
    limits = parse_limits(values.get("frames"), values.get("time"), goal, ("score",))
    if not limits.keys() & {"frames", "seconds"}:
        raise GoExploreError(f"Jobs in {name} would never end. Give frames or time.")
    for_methods = {key.strip().lower(): each for key, each in _table(own.get("methods", {}), "methods").items()}
    for method in for_methods.keys() - methods:
        raise GoExploreError(
            f"{name} has settings for {method!r:.60}, which is no method.{suggestion(method, methods)}"
        )
    return Environment(
        gymnasium_id if name == typed else name,
        gymnasium_id,
        int(limits["frames"]) if "frames" in limits else None,
        limits.get("seconds"),
        limits.get("score"),
        {table: _settings(table, common) | _settings(table, own) | _settings(table, overrides) for table in _TABLES},
        {method: gather(None, _table(each, f"methods.{method}")) for method, each in for_methods.items()},
    )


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


def _only(known: Sequence[str], values: Mapping[str, Any], place: str) -> Values:
    for key in values:
        if key not in known and key.partition(".")[0] not in _TABLES:
            hint = suggestion(key, known) if len(known) > len(_TABLES) else ""
            advice = hint or f" A setting is written train.{key:.60} for agents alone, or run.{key:.60} for Go-Explore."
            raise GoExploreError(f"Unknown key {key!r:.60} in {place}.{advice}")
    return dict(values)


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
    if not 1 <= len(seeds) <= MOST_SEEDS:
        raise GoExploreError(f"There must be from 1 to {MOST_SEEDS:,} seeds, not {len(seeds):,}.")
    checked = [Settings.parse({"seed": seed}).seed for seed in seeds]
    _refuse_repeats("seed", map(str, checked))
    return checked


def _episodes(value: object) -> int:
    count = 0 if str(value).strip() == "0" else parse_count(value, "evaluation_episodes")
    if count > MOST_EPISODES:
        raise GoExploreError(f"evaluation_episodes must be at most {MOST_EPISODES:,}, not {count:,}.")
    return count


def _refuse_repeats(kind: str, names: Iterable[str]) -> None:
    [(name, count)] = Counter(name.lower() for name in names).most_common(1)
    if count > 1:
        advice = "Remove one." if kind == "seed" else "Give each its own name."
        raise GoExploreError(f"The {kind} {name!r} is there {count} times. {advice}")
