"""For each kind of job: from what a user asks for to a job that is ready to be stored.

Whatever is wrong is refused here, before a folder is made. What needs torch is imported only when it is used.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from archive.layout import PHASE_2
from archive.trajectories import State
from goexplore import registry
from goexplore.agents.catalogue import is_agent
from goexplore.agents.settings import AgentSettings, TrainSettings
from goexplore.api.folders import Location
from goexplore.api.sources import states_in
from goexplore.cells.catalogue import KINDS
from goexplore.demonstrations import Demonstration
from goexplore.envs.spec import EnvSpec, Factory
from goexplore.errors import GoExploreError
from goexplore.jobs import NewJob
from goexplore.limits import NO_LIMITS, Limits
from goexplore.search import job as exploring
from goexplore.settings import ExploreSettings
from goexplore.training.returning.settings import ReturnSettings
from goexplore.views.progress import Progress
from robustify.settings import RobustifySettings
from robustify.solving.settings import SolveSettings

if TYPE_CHECKING:
    from goexplore.policies.policy import Policy, PolicySpec

EXPLORERS_AGENT = "agent"  # the table of a run's stored settings that is for its agent
EXPLORERS_POLICY = "policy"  # among those settings, if the explorer is a trained policy: where it came from

Values = dict[str, Any]
_Agent = TypeVar("_Agent", bound=AgentSettings)


class Request(NamedTuple):
    """A job as a user has asked for it."""

    kind: str
    env: str | Factory
    values: Values  # the settings, with their prefixes
    observer: Progress
    limits: Limits = NO_LIMITS
    phase_2_limits: Limits = NO_LIMITS  # A run that has these goes on to train a policy.
    start_from: Location | None = None
    demonstrations: Sequence[Demonstration] = ()
    device: str | None = None

    def settle(self, env_spec: EnvSpec, model: type[_Agent], values: Values, role: str) -> tuple["PolicySpec", _Agent]:
        """An agent's settings, with the defaults that suit the environment and the device."""
        from goexplore.policies.policy import make_policy_spec
        from goexplore.training.device import find_device

        warn = self.observer.warn
        processor = find_device(self.device).type
        if env_spec.is_atari and processor == "cpu" and model.parse(values).suits_sparse_features:
            values = {"encoder": "sparse"} | values
        spec, settings = make_policy_spec(env_spec, model, values, role, warn)
        if processor == "cuda" and self.device in (None, "auto"):
            warn("This trains on the GPU. A small network can be faster with --device cpu.")
        for notice in settings.notices(values):
            warn(notice)
        return spec, settings


class RoutedSettings(NamedTuple):
    """A request's settings without their prefixes, by what they are for."""

    env: Values
    search: Values
    agent: Values
    phase_2: Values


class JobPlan(NamedTuple):
    env_spec: EnvSpec
    create: Callable[[NewJob], None]
    search: ExploreSettings | None = None  # Only a run that restores has one.
    suffix: str = ""  # what follows the environment in the name of a new folder


def plan_explore(request: Request, given: RoutedSettings) -> JobPlan:
    known: list[State] = []
    extra: Values = {}  # what the run stores beside its own settings
    files = {}
    if request.start_from is not None:
        given, known = _inherit(Path(request.start_from), EnvSpec.of(request.env), given)
        extra["start_from"] = str(request.start_from)
    env_spec, search = _settle_search(request.env, given)

    if is_agent(search.explorer):
        _, agent = request.settle(env_spec, AgentSettings, given.agent | {"agent": search.explorer}, "explorer")
        extra[EXPLORERS_AGENT] = agent.model_dump()
    elif for_agent := [name for name in request.values if name.startswith("agent.")]:
        raise GoExploreError(f"{min(for_agent)} is for an explorer that learns, and {search.explorer} does not.")
    elif exploring.names_a_policy(search.explorer):
        extra[EXPLORERS_POLICY] = search.explorer
        files = _explorers_policy(search.explorer, env_spec)

    cells = {"cells": search.cells} if RobustifySettings.parse(given.phase_2).knowledge else {}
    if request.phase_2_limits:
        _, training = request.settle(env_spec, RobustifySettings, cells | given.phase_2, "robustifier")
        registry.find("cells", training.cells, KINDS)
        extra[PHASE_2] = {"settings": training.model_dump(), "limits": request.phase_2_limits}

    return JobPlan(env_spec, lambda new: exploring.create_run(new, env_spec, search, extra, known, files), search)


def plan_returning(request: Request, given: RoutedSettings) -> JobPlan:
    from goexplore.training.returning.job import create

    if request.phase_2_limits:
        raise GoExploreError("--return policy trains a policy as it explores, so there is nothing to robustify.")
    for name in given.agent.keys() & ExploreSettings.model_fields.keys() - ReturnSettings.model_fields.keys():
        raise GoExploreError(f"The setting {name} is for a search that restores, and not for --return policy.")
    env_spec, search = _settle_search(request.env, given)
    search = search.model_copy(update={"cells": _cells_without_restoring(search)})
    if _explores_by_policy(search):
        raise GoExploreError("With --return policy the explorer is varied, random or FILE.py:NAME.")
    _, agent = request.settle(env_spec, ReturnSettings, given.agent, "alone")
    if agent.learner != "ppo":
        raise GoExploreError(f"--return policy learns by PPO, and {agent.agent} does not.")
    return JobPlan(env_spec, lambda new: create(new, env_spec, search, agent.model_dump()))


def plan_solve(request: Request, given: RoutedSettings) -> JobPlan:
    from goexplore.training.device import find_device
    from robustify.solving.job import create

    env_spec, search = _settle_search(request.env, given)
    if search.returning == "policy":
        raise GoExploreError("solve restores states. For an environment that cannot, use `run --return policy`.")
    if search.reset_seed or _explores_by_policy(search):
        raise GoExploreError("solve draws its own seeds and explores with its own policy, so leave those unset.")
    SolveSettings.parse_for(env_spec, given.agent)
    find_device(request.device)
    return JobPlan(env_spec, lambda new: create(new, env_spec, search, given.agent))


def plan_robustify(request: Request, given: RoutedSettings) -> JobPlan:
    from robustify.job import create

    env_spec = request.demonstrations[0].env_spec
    start, implied = _policy_to_start_from(request.start_from)
    if start:
        implied["warm_up"] = 0
    _, settings = request.settle(env_spec, RobustifySettings, implied | given.agent, "robustifier")
    return JobPlan(env_spec, lambda new: create(new, request.demonstrations, settings, start), suffix="-policy")


def plan_train(request: Request, given: RoutedSettings) -> JobPlan:
    from goexplore.training.job import create_training

    env_spec = EnvSpec.of(request.env, given.env)
    start, implied = _policy_to_start_from(request.start_from)
    spec, settings = request.settle(env_spec, TrainSettings, implied | given.agent, "alone")
    return JobPlan(env_spec, lambda new: create_training(new, spec, settings, start), suffix=f"-{settings.agent}")


def _settle_search(env: str | Factory, given: RoutedSettings) -> tuple[EnvSpec, ExploreSettings]:
    env_spec = EnvSpec.of(env, given.env, ExploreSettings.parse(given.search).reset_seed)
    return env_spec, exploring.resolve(ExploreSettings.parse_for(env_spec, given.search), env_spec)


def _explores_by_policy(search: ExploreSettings) -> bool:
    return exploring.names_a_policy(search.explorer) or is_agent(search.explorer)


def _cells_without_restoring(search: ExploreSettings) -> str:
    cells = search.cells
    if cells in ("auto", "state") and search.attributes:
        return "state"
    if cells in ("state", "downscale", "ram"):
        hint = "Name them with --set attributes=NAME,NAME" if cells == "state" else "Give --cells FILE.py:NAME"
        why = "never recur under noise" if cells == "downscale" else "are found by restoring"
        raise GoExploreError(f"--return policy cannot use {cells} cells, which {why}. {hint}.")
    return "observation" if cells == "auto" else cells


def _inherit(source: Path, ours: EnvSpec, given: RoutedSettings) -> tuple[RoutedSettings, list[State]]:
    """Its actions mean the same only with its reset seed and its environment's arguments, so those are the defaults."""
    theirs, known = states_in(source, ours)
    search = {"reset_seed": theirs.seed} | given.search
    if ours.traits.seed_matters and ExploreSettings.parse(search).reset_seed != theirs.seed:
        raise GoExploreError(f"{source} has reset_seed {theirs.seed}, and its actions would mean nothing with another.")
    return given._replace(env=theirs.kwargs | given.env, search=search), known


def _explorers_policy(folder: str, env_spec: EnvSpec) -> dict[str, bytes]:
    """The file that the run keeps of it, so that it goes on alike whatever becomes of the original."""
    from goexplore.api.evaluate import find_policy
    from goexplore.policies.tensor_files import read_policy_file
    from goexplore.training.explorer import POLICY_FILE, check_policy

    path = find_policy(Path(folder), latest=False)
    saved = read_policy_file(path)
    check_policy(saved, str(path), env_spec)
    return {POLICY_FILE: saved}


def _policy_to_start_from(location: Location | None) -> tuple["Policy | None", Values]:
    """Also returns the settings that follow from it, unless others are given."""
    from goexplore.api.evaluate import load_policy

    if location is None:
        return None, {}
    policy = load_policy(location)
    seen = policy.spec.preprocessor
    shape = policy.spec.design.model_dump(include={"network_width", "octaves"}) | {"memory": bool(seen.memory)}
    return policy, shape | ({} if seen.parts else {"obs": seen.obs, "encoder": "sparse" if seen.is_sparse else "cnn"})
