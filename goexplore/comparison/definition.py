"""What to compare: a TOML file or the arguments that stand for one, with its methods and environments."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from archive import credentials
from goexplore.agents.catalogue import all_agents
from goexplore.api.folders import Location
from goexplore.envs.spec import EnvSpec
from goexplore.errors import GoExploreError
from goexplore.limits import parse_limits, parse_score
from goexplore.registry import suggestion
from goexplore.settings import Settings, gather, split_off
from goexplore.units import parse_count

Values = dict[str, Any]
Entry = str | Mapping[str, Any]

GO_EXPLORE = "go-explore"
SOLVE = "solve"

_LIMITS = ("frames", "time", "goal")
_TABLES = ("train", "run", "env")  # These hold settings for agents alone, for Go-Explore, and for the environment.
_DEFAULTS = {"seeds": 5, "evaluation_episodes": 20}
_MOST_JOBS = 10_000
_MOST_SEEDS = 1000
_MOST_EPISODES = 100_000
_LONGEST_NAME = 200


class Method(NamedTuple):
    name: str
    use: str  # This is an agent's name, GO_EXPLORE or SOLVE.
    robustify_frames: int | None
    settings: Values


class Work(NamedTuple):
    """What a method does in an environment, whatever the seed and whatever the two are called."""

    env: str
    use: str
    settings: Values
    frames: int | None
    seconds: float | None
    goal: float | None
    robustify_frames: int | None


class Definition(NamedTuple):
    works: list[tuple[str, str, Work]]  # Each follows the names of its environment and its method.
    seeds: Sequence[int]
    evaluation_episodes: int


def restores(use: str) -> bool:
    return use in (GO_EXPLORE, SOLVE)


def define(file: Location | None, given: Mapping[str, Any], settings: Mapping[str, Any]) -> Definition:
    """What is given overrides the file. Its environments and methods may be the file's, by name, or new ones."""
    in_file = gather(file)
    _refuse_unknown_keys(in_file, str(file), "environments", "methods", *_DEFAULTS, *_LIMITS, *_TABLES)
    overrides = gather(None, settings)
    _refuse_unknown_keys(overrides, "--set")
    overrides |= {name: given[name] for name in _LIMITS if name in given}
    values = {**_DEFAULTS, **in_file, **given}
    seeds = _seeds(values["seeds"])
    methods = list(map(read_method, _choose("methods", in_file, given, _identify_method)))
    _refuse_repeats("method", (_identify_method(method.name) for method in methods))
    environments = _choose("environments", in_file, given, _identify_environment)
    if (count := len(environments) * len(methods) * len(seeds)) > _MOST_JOBS:
        raise GoExploreError(f"That makes {count:,} jobs, and the limit is {_MOST_JOBS:,}. Split the comparison.")
    works = [work for entry in environments for work in _works_in(entry, methods, in_file, overrides)]
    _refuse_repeats("environment", (environment.lower() for environment, *_ in works[:: len(methods)]))
    return Definition(works, seeds, _episodes(values["evaluation_episodes"]))


def _entries(key: str, values: Mapping[str, Any]) -> list[Entry]:
    found = values.get(key, [])
    entries = [found] if isinstance(found, str) else found
    if not isinstance(entries, list | tuple) or not all(isinstance(each, str | Mapping) for each in entries):
        raise GoExploreError(f'{key} must be a list of names or tables: {key} = ["..."], or [[{key}]] above each.')
    if len(entries) > _MOST_JOBS:
        raise GoExploreError(f"There are {len(entries):,} {key}, and the limit is {_MOST_JOBS:,} jobs.")
    return [each.strip() if isinstance(each, str) else _in_lower_case(each) for each in entries]


def _in_lower_case(table: Mapping[str, Any]) -> Values:
    """Names and ids stay as typed."""
    typed = {key.strip().lower(): value for key, value in table.items()}
    return gather(None, table) | {key: typed[key] for key in typed.keys() & {"name", "id"}}


def _choose(key: str, in_file: Values, given: Mapping[str, Any], identify: Callable[[str], str]) -> list[Entry]:
    """The given entries, or else the file's. A given name picks the file's entry that `identify` finds alike."""
    offered = _entries(key, in_file)
    if wanted := _entries(key, given):
        by_name = {identify(_name_of(entry)): entry for entry in offered}
        return [by_name.get(identify(each), each) if isinstance(each, str) else each for each in wanted]
    if not offered:
        flag = "--env" if key == "environments" else "--method"
        raise GoExploreError(f"There are no {key} to compare. List them in a TOML file, or give {flag}.")
    return offered


def _name_of(entry: Entry) -> str:
    name = entry if isinstance(entry, str) else str(entry.get("name", entry.get("use", entry.get("id", "")))).strip()
    if not 0 < len(name) <= _LONGEST_NAME:
        raise GoExploreError(f"Each entry needs a name or an id of 1 to {_LONGEST_NAME} characters, not {name!r:.60}.")
    return name


def _uses() -> list[str]:
    return [GO_EXPLORE, SOLVE, *all_agents()]


def _identify_method(name: str) -> str:
    """What all spellings of a name share, such as `Noisy_DQN` and `noisy-dqn`."""
    lowered = name.strip().lower()
    use = re.sub(r"[_ ]", "-", lowered).replace("goexplore", GO_EXPLORE)
    return use if use in _uses() else lowered


def read_method(entry: Entry) -> Method:
    name = _name_of(entry)
    values = _from_words(entry) if isinstance(entry, str) else dict(entry)
    values.pop("name", None)
    advice = "" if "use" in values else ' Its table needs a key such as use = "ppo".'
    typed = str(values.pop("use", name))
    use = _identify_method(typed)
    if use not in _uses():
        hint = suggestion(use, _uses()) or f" Use {SOLVE}, {GO_EXPLORE}, or one from `goexplore list agents`."
        raise GoExploreError(f"Unknown method {typed!r:.60}.{advice or hint}")
    frames = values.pop("robustify_frames", None)
    if frames is not None:
        if use != GO_EXPLORE:
            raise GoExploreError(f"robustify_frames is for {GO_EXPLORE}, and not for {name!r}.")
        frames = parse_count(frames, "robustify_frames")
    return Method(use if name == typed else name, use, frames, values)


def _from_words(text: str) -> Values:
    """`go-explore explorer=rnd` -> `{"use": "go-explore", "explorer": "rnd"}`"""
    words = shlex.shlex(text, posix=True)
    words.whitespace_split = True
    words.commenters = words.escape = ""  # A backslash may be part of a path.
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


def _identify_environment(name: str) -> str:
    """What all spellings of a name share, such as `ms_pacman` and `ALE/MsPacman-v5`."""
    try:
        return EnvSpec.of(name).id
    except GoExploreError:  # It is a name of the user's own.
        return name.lower()


def _works_in(
    entry: Entry, methods: Sequence[Method], in_file: Values, overrides: Values
) -> Iterator[tuple[str, str, Work]]:
    """An environment's own values win over those at the top of the file, and the overrides win over both."""
    name = _name_of(entry)
    own = {} if isinstance(entry, str) else dict(entry)
    _refuse_unknown_keys(own, repr(name), "name", "id", "methods", *_LIMITS, *_TABLES)
    typed = str(own.get("id", name)).strip()
    env = EnvSpec.of(typed).id
    values = in_file | own | overrides
    goal = parse_score(values.get("goal"), "goal")
    limits: Values = parse_limits(values.get("frames"), values.get("time"))
    if not limits:
        raise GoExploreError(f"Jobs in {name!r} would never end. Give frames or time.")

    # It may have settings for one of the file's methods that is not chosen this time.
    known = [*map(_name_of, _entries("methods", in_file)), *(method.name for method in methods)]
    for_methods: dict[str, Values] = {_identify_method(each): {} for each in known}
    for key, table in _table(own.get("methods", {}), "methods").items():
        if (method_id := _identify_method(key)) not in for_methods:
            hint = suggestion(method_id, for_methods)
            raise GoExploreError(f"{name!r} has settings for {key!r:.60}, which is no method.{hint}")
        for_methods[method_id] |= gather(None, _table(table, f"methods.{key}"))

    tables = {table: _settings(table, in_file, own, overrides) for table in _TABLES}
    for method in methods:
        common = tables["run" if restores(method.use) else "train"] | tables["env"]
        settings = _checked(method, common | method.settings | for_methods[_identify_method(method.name)])
        work = Work(
            env, method.use, settings, limits.get("frames"), limits.get("seconds"), goal, method.robustify_frames
        )
        yield env if name == typed else name, method.name, work


def _checked(method: Method, settings: Values) -> Values:
    """With a placeholder for each secret among the environment's arguments."""
    for name, key in ("seed", "seeds"), ("agent", "use"):
        if name in settings:
            raise GoExploreError(f"{method.name!r} cannot have the setting {name}. Choose that with `{key}`.")
    arguments = credentials.conceal(split_off("env", settings)[1])
    return settings | {f"env.{name}": value for name, value in arguments.items()}


def _refuse_unknown_keys(values: Values, place: str, *known: str) -> None:
    """The tables of settings are known everywhere."""
    for key in values:
        if key not in known and key.partition(".")[0] not in _TABLES:
            advice = f" A setting is written train.{key:.60} for agents alone, or run.{key:.60} for Go-Explore."
            raise GoExploreError(f"Unknown key {key!r:.60} in {place}.{suggestion(key, known) or advice}")


def _settings(table: str, *sources: Values) -> Values:
    """Those written `[train]` and `num_envs = 8`, or `"train.num_envs" = 8`. An environment's keep their prefix."""
    settings: Values = {}
    for values in sources:
        found = {**_table(values.get(table, {}), table), **split_off(table, values)[1]}
        settings |= gather(None, {table: found} if table == "env" else found)
    return settings


def _table(value: object, name: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise GoExploreError(f"{name} must be a table of settings here, not {value!r:.60}.")
    return value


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
