"""The kinds of job: which settings and goals each takes, what plans it and what opens it."""

from collections.abc import Callable, Container, Mapping
from typing import Any, NamedTuple

from archive.layout import PHASE_2
from archive.reader import JobRecord
from goexplore.agents.settings import AgentSettings, TrainSettings
from goexplore.api import plans
from goexplore.api.plans import EXPLORERS_AGENT, JobPlan, Request, RoutedSettings, Values
from goexplore.envs.spec import EnvSpec
from goexplore.errors import GoExploreError
from goexplore.limits import SEARCH_GOALS
from goexplore.settings import FINENESS, ExploreSettings, Settings, split_off
from goexplore.training.returning.settings import SHARED, ReturnSettings
from robustify.settings import RobustifySettings
from robustify.solving.settings import SEARCH, SEARCH_DEFAULTS, SOLVE, SolveSettings

_DECIDE_DEFAULTS = ("method", "agent", "bonus", "encoder", *FINENESS)  # the settings on which other defaults depend


class SettingsTable(NamedTuple):
    """The settings of one part of a job."""

    part: str  # its field of `RoutedSettings`
    model: type[Settings]
    stored_in: tuple[str, ...] = ()  # the keys that lead to it in the job's stored settings
    prefixes: tuple[str, ...] = ()
    bare_names: Container[str] | None = None  # those that it takes without a prefix. None: all that are left.
    inherits: tuple[str, ...] = ()  # from the search, unless it is given its own
    defaults: Values = {}  # noqa: RUF012 (it is never changed)

    def implied_by(self, search: Mapping[str, Any]) -> Values:
        return self.defaults | {name: search[name] for name in self.inherits if name in search}

    def stored(self, job: JobRecord) -> Values:
        settings = job.settings
        for key in self.stored_in:
            settings = settings.get(key, {})
        return settings


class JobKind(NamedTuple):
    goals: tuple[str, ...]
    plan: Callable[[Request, RoutedSettings], JobPlan]
    opener: str  # MODULE:NAME of what makes the job from a `Context`. Most import torch, and so wait until then.
    tables: list[SettingsTable]  # that of the search first

    def route(self, values: Values) -> RoutedSettings:
        """Of two names for one setting, the later one wins."""
        values, env = split_off("env", values)
        parts: dict[str, Values] = {"search": {}, "agent": {}, "phase_2": {}}
        for name, value in values.items():
            table, bare_name = self.place_of(name)
            parts[table.part][bare_name] = value
        for table in self.tables:
            parts[table.part] = table.implied_by(parts["search"]) | parts[table.part]
        return RoutedSettings(env, **parts)

    def place_of(self, name: str) -> tuple[SettingsTable, str]:
        """The table that takes a setting, and its name there."""
        prefix, _, rest = name.rpartition(".")
        for table in self.tables:
            if prefix in table.prefixes:
                return table, rest
        return next(table for table in self.tables if table.bare_names is None or name in table.bare_names), name


_BOTH = ("seed", "worker_timeout")
_PLANNED_PHASE_2 = SettingsTable(
    "phase_2", RobustifySettings, (PHASE_2, "settings"), (PHASE_2,), inherits=("seed", "method")
)
KINDS = {
    "explore": JobKind(
        SEARCH_GOALS,
        plans.plan_explore,
        "goexplore.api.runner:open_run",
        [
            SettingsTable("search", ExploreSettings),
            SettingsTable("agent", AgentSettings, (EXPLORERS_AGENT,), (EXPLORERS_AGENT,), inherits=("seed",)),
            _PLANNED_PHASE_2,
        ],
    ),
    "returning": JobKind(
        SEARCH_GOALS,
        plans.plan_returning,
        "goexplore.training.returning.job:open_job",
        [
            SettingsTable("search", ExploreSettings, bare_names={*SHARED, *_BOTH}),
            SettingsTable("agent", ReturnSettings, (EXPLORERS_AGENT,), (EXPLORERS_AGENT,), inherits=_BOTH),
            _PLANNED_PHASE_2,  # It has none, but a file of settings may serve other runs too.
        ],
    ),
    "solve": JobKind(
        ("success", "mean"),
        plans.plan_solve,
        "robustify.solving.job:open_job",
        [
            SettingsTable(
                "search", ExploreSettings, (SEARCH,), bare_names=ExploreSettings.model_fields, defaults=SEARCH_DEFAULTS
            ),
            SettingsTable("agent", SolveSettings, prefixes=(SOLVE, PHASE_2), inherits=_BOTH),
        ],
    ),
    "robustify": JobKind(
        ("success",),
        plans.plan_robustify,
        "robustify.job:RobustifyJob",
        [SettingsTable("agent", RobustifySettings, prefixes=(PHASE_2, EXPLORERS_AGENT))],
    ),
    "train": JobKind(
        ("mean",),
        plans.plan_train,
        "goexplore.training.job:open_job",
        [SettingsTable("agent", TrainSettings, prefixes=(PHASE_2, EXPLORERS_AGENT))],
    ),
}


def kind_of(job: JobRecord) -> JobKind:
    return KINDS["returning" if job.returns_by_policy else job.kind]


def make_plan(request: Request) -> JobPlan:
    """Refuses whatever the job's command would refuse before it makes a folder. It runs the user's code."""
    returns_by_policy = request.kind == "explore" and request.values.get("returning") == "policy"
    kind = KINDS["returning" if returns_by_policy else request.kind]
    return kind.plan(request, kind.route(request.values))


def settings_to_repeat(job: JobRecord) -> Values:
    """The fewest settings that give a new job the stored ones. A run's planned Phase 2 is left out."""
    kind = kind_of(job)
    env_spec = EnvSpec.of_job(job)
    search = kind.tables[0].stored(job)
    chosen = {}
    for table in (each for each in kind.tables if each is not _PLANNED_PHASE_2):
        for name, value in _not_default(table.model, table.stored(job), table.implied_by(search), env_spec).items():
            if kind.place_of(name)[0] is table:
                chosen[name] = value
            elif table.prefixes:
                chosen[f"{table.prefixes[0]}.{name}"] = value
    chosen.pop("agent.agent", None)  # The explorer names it.
    if job.kind != "robustify":  # Its demonstrations name the environment.
        chosen |= {f"env.{name}": value for name, value in env_spec.kwargs.items()}
    return chosen


def _not_default(model: type[Settings], stored: Values, implied: Values, env_spec: EnvSpec) -> Values:
    def differing(given: Values) -> Values:
        try:
            defaults = model.parse_for(env_spec, implied | given).model_dump()
        except GoExploreError:  # Its agent is from a package that is not installed here, so its defaults are unknown.
            defaults = dict.fromkeys(model.model_fields)
        return {name: stored[name] for name, default in defaults.items() if stored.get(name, default) != default}

    chosen: Values = {}
    for name in _DECIDE_DEFAULTS:
        if name in differing(chosen):
            chosen[name] = stored[name]
    chosen |= differing(chosen)
    if chosen.get("obs") == "vector":  # The environment decides that, and the flag does not offer it.
        del chosen["obs"]
    return chosen
