"""What to compare: a TOML file or the arguments that stand for one, with its methods and environments."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from goexplore.agents.catalogue import all_agents
from goexplore.api.folders import Location
from goexplore.envs.spec import EnvSpec
from goexplore.errors import GoExploreError
from goexplore.limits import parse_limits
from goexplore.registry import suggestion
from goexplore.settings import Settings, gather
from goexplore.units import parse_count, parse_number

GO_EXPLORE, SOLVE = "go-explore", "solve"

LIMITS = ("frames", "time", "goal")
TABLES = ("train", "run", "env")  # settings for agents alone, for Go-Explore, and for the environment

_KEYS = ("environments", "methods", "seeds", "evaluation_episodes", *LIMITS, *TABLES)
_DEFAULT_SEEDS, _MOST_SEEDS = 5, 1000
_DEFAULT_EPISODES, _MOST_EPISODES = 20, 100_000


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


class Method(NamedTuple):
    name: str
    use: str  # an agent, GO_EXPLORE or SOLVE
    robustify_frames: int | None
    settings: Values

    @property
    def restores(self) -> bool:
        return self.use in (GO_EXPLORE, SOLVE)


def identify_method(name: str) -> str:
    """What all spellings of a name share, such as `Noisy_DQN` and `noisy-dqn`."""
    lowered = name.strip().lower()
    use = re.sub(r"[_ ]", "-", lowered).replace("goexplore", GO_EXPLORE)
    return use if use in _uses() else lowered


def read_method(entry: Entry) -> Method:
    name = name_of(entry)
    values = _from_words(entry) if isinstance(entry, str) else dict(entry)
    values.pop("name", None)
    typed = str(values.pop("use", name))
    use = identify_method(typed)
    if use not in _uses():
        hint = suggestion(use, _uses()) or f" Use {SOLVE}, {GO_EXPLORE}, or one from `goexplore list agents`."
        lacks_use = not isinstance(entry, str) and "use" not in entry
        advice = ' Its table needs a key such as use = "ppo".' if lacks_use else hint
        raise GoExploreError(f"Unknown method {typed!r:.60}.{advice}")
    frames = values.pop("robustify_frames", None)
    if frames is not None and use != GO_EXPLORE:
        raise GoExploreError(f"robustify_frames is for {GO_EXPLORE}, and not for {name!r}.")
    robustify_frames = None if frames is None else parse_count(frames, "robustify_frames")
    return Method(use if name == typed else name, use, robustify_frames, values)


def _uses() -> list[str]:
    return [GO_EXPLORE, SOLVE, *all_agents()]


def _from_words(text: str) -> Values:
    """`go-explore explorer=rnd` -> `{"use": "go-explore", "explorer": "rnd"}`"""
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.commenters, words.escape = True, "", ""  # a backslash may be part of a path
    try:
        use, *pairs = words
        values = gather(None, dict(pair.split("=", 1) for pair in pairs))
    except ValueError:
        raise GoExploreError(f"A method is written NAME KEY=VALUE ..., not {text!r:.60}.") from None
    for key in values:
        if key.startswith("env."):
            raise GoExploreError(f"{key} needs a type, so give it with --set or in a table, and not in {text!r:.60}.")
        if key in ("name", "use"):
            raise GoExploreError(f"{key} is a key of a method's table, and cannot be given in {text!r:.60}.")
    return values | {"use": use}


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
        return EnvSpec.of(name).id
    except GoExploreError:  # a name of the user's own
        return name.lower()


def read_environment(entry: Entry, common: Values, overrides: Values, methods: set[str]) -> Environment:
    """Its own values win over the common ones, and the overrides over both."""
    name, own = name_of(entry), {} if isinstance(entry, str) else dict(entry)
    refuse_unknown_keys(own, repr(name), ("name", "id", "methods", *LIMITS, *TABLES))
    typed, values = str(own.get("id", name)).strip(), common | own | overrides
    gymnasium_id = EnvSpec.of(typed).id
    goal = [f"score={values['goal']}"] if "goal" in values else []
    if goal and parse_number(values["goal"]) is None:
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
    """Those written `[train]` and `num_envs = 8`, or `"train.num_envs" = 8`. An environment's keep their prefix."""
    prefix = f"{table}."
    dotted = {key.removeprefix(prefix): value for key, value in values.items() if key.startswith(prefix)}
    found = {**_table(values.get(table, {}), table), **dotted}
    return gather(None, {table: found} if table == "env" else found)


def _table(value: object, name: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise GoExploreError(f"{name} must be a table of settings here, not {value!r:.60}.")
    return value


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
