"""From what a user gives to the settings that a job stores. Whatever is wrong is refused before a folder is made."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from goexplore import registry
from goexplore.agents.catalogue import is_agent
from goexplore.agents.settings import AgentSettings, TrainSettings
from goexplore.api.folders import PHASE_2
from goexplore.cells.catalogue import KINDS
from goexplore.envs.games import find_game
from goexplore.envs.spec import EnvSpec, Factory
from goexplore.errors import GoExploreError
from goexplore.limits import Limits
from goexplore.search import job as exploring
from goexplore.settings import ExploreSettings, gather, split_off
from goexplore.training.returning.settings import SHARED, ReturnSettings
from robustify.settings import RobustifySettings
from robustify.solving.settings import SEARCH_DEFAULTS, SOLVE, SolveSettings

if TYPE_CHECKING:
    from goexplore.policies.policy import PolicySpec

EXPLORERS_AGENT = "agent"  # the table of a run's settings that is for it
EXPLORERS_POLICY = "policy"  # among those settings, if the explorer is a trained policy: where it came from

_Agent = TypeVar("_Agent", bound=AgentSettings)


def plan_run(
    env: str | Factory,
    values: Mapping[str, Any],
    training_limits: Limits,
    device: str | None,
    warn: Callable[[str], None],
) -> tuple[EnvSpec, ExploreSettings, dict[str, Any]]:
    """The last is the settings of an explorer that learns and, if it has limits, of Phase 2."""
    values, for_env = split_off("env", values)
    values, for_training = split_off(PHASE_2, values)
    values, for_agent = split_off(EXPLORERS_AGENT, values)
    if values.get("returning") == "policy":
        if training_limits:
            raise GoExploreError("--return policy trains a policy as it explores, so there is nothing to robustify.")
        return _plan_returning(env, for_env, values, for_agent, device, warn)
    env_spec = EnvSpec.of(env, for_env, ExploreSettings.parse(values).reset_seed)
    chosen = exploring.resolve(ExploreSettings.parse(values, env_spec.is_atari), env_spec)
    if (chosen.method, chosen.cells) == ("paper", "domain") and "stop_at_death" not in values:
        # The paper plays on after a death everywhere but with its cells for this game.
        chosen = chosen.model_copy(update={"stop_at_death": find_game(env_spec.id) == "montezuma_revenge"})
    for_training = {"seed": chosen.seed, "method": chosen.method} | for_training
    if RobustifySettings.parse(for_training).knowledge:
        for_training = {"cells": chosen.cells} | for_training
    plan: dict[str, Any] = {}
    if exploring.names_a_policy(chosen.explorer) and not for_agent:
        plan[EXPLORERS_POLICY] = chosen.explorer
    elif is_agent(chosen.explorer):
        for_agent = {"seed": chosen.seed} | for_agent | {"agent": chosen.explorer}
        plan[EXPLORERS_AGENT] = settle_agent(env_spec, AgentSettings, for_agent, "explorer", device, warn)[
            1
        ].model_dump()
    elif for_agent:
        raise GoExploreError(f"agent.{min(for_agent)} is for an explorer that learns, and {chosen.explorer} does not.")
    if training_limits:
        _, training = settle_agent(env_spec, RobustifySettings, for_training, "robustifier", device, warn)
        registry.find("cells", training.cells, KINDS)
        plan[PHASE_2] = {"settings": training.model_dump(), "limits": training_limits}
    return env_spec, chosen, plan


def _plan_returning(
    env: str | Factory,
    for_env: Mapping[str, Any],
    values: Mapping[str, Any],
    for_agent: Mapping[str, Any],
    device: str | None,
    warn: Callable[[str], None],
) -> tuple[EnvSpec, ExploreSettings, dict[str, Any]]:
    """The agent's settings need no prefix here."""
    for name in values.keys() & ExploreSettings.model_fields.keys() - SHARED - ReturnSettings.model_fields.keys():
        raise GoExploreError(f"The setting {name} is for a search that restores, and not for --return policy.")
    for_search = {name: value for name, value in values.items() if name in SHARED or name == "worker_timeout"}
    env_spec = EnvSpec.of(env, for_env, ExploreSettings.parse(for_search).reset_seed)
    chosen = exploring.resolve(ExploreSettings.parse(for_search, env_spec.is_atari), env_spec)
    if chosen.cells in ("auto", "state") and (chosen.attributes or chosen.cells == "auto"):
        chosen = chosen.model_copy(update={"cells": "state" if chosen.attributes else "observation"})
    elif chosen.cells in ("state", "downscale", "ram"):
        hint = "Name them with --set attributes=NAME,NAME" if chosen.cells == "state" else "Give --cells FILE.py:NAME"
        why = "never recur under noise" if chosen.cells == "downscale" else "are found by restoring"
        raise GoExploreError(f"--return policy cannot use {chosen.cells} cells, which {why}. {hint}.")
    if exploring.names_a_policy(chosen.explorer) or is_agent(chosen.explorer):
        raise GoExploreError("With --return policy the explorer is varied, random or FILE.py:NAME.")
    for_agent = {name: value for name, value in values.items() if name not in SHARED - {"seed"}} | dict(for_agent)
    _, settings = settle_agent(env_spec, ReturnSettings, for_agent, "alone", device, warn)
    if settings.learner != "ppo":
        raise GoExploreError(f"--return policy learns by PPO, and {settings.title} does not.")
    return env_spec, chosen, {EXPLORERS_AGENT: settings.model_dump()}


def plan_solving(env: str | Factory, values: Mapping[str, Any]) -> tuple[EnvSpec, ExploreSettings, dict[str, Any]]:
    """A setting that the search has is for the search, unless it has a prefix. The last is for training."""
    values, for_env = split_off("env", values)
    values, for_phase_2 = split_off(PHASE_2, values)
    values, for_training = split_off(SOLVE, values)
    for_search = {name: values.pop(name) for name in ExploreSettings.model_fields if name in values}
    shared = {name: for_search[name] for name in for_search.keys() & {"seed", "worker_timeout"}}
    env_spec = EnvSpec.of(env, for_env)
    searching = exploring.resolve(ExploreSettings.parse(SEARCH_DEFAULTS | for_search, is_atari=False), env_spec)
    if searching.returning == "policy":
        raise GoExploreError("solve restores states. For an environment that cannot, use `run --return policy`.")
    if searching.reset_seed or exploring.names_a_policy(searching.explorer) or is_agent(searching.explorer):
        raise GoExploreError("solve draws its own seeds and explores with its own policy, so leave those unset.")
    SolveSettings.parse(for_training := values | shared | for_phase_2 | for_training, is_atari=False)
    return env_spec, searching, for_training


def plan_training(
    env: str | Factory, values: Mapping[str, Any], device: str | None, warn: Callable[[str], None]
) -> tuple["PolicySpec", TrainSettings]:
    for_agent, for_env = split_off("env", values)
    return settle_agent(EnvSpec.of(env, for_env), TrainSettings, for_agent, "alone", device, warn)


def settle_agent(
    env_spec: EnvSpec,
    kind: type[_Agent],
    values: Mapping[str, Any],
    role: str,
    device: str | None,
    warn: Callable[[str], None],
) -> tuple["PolicySpec", _Agent]:
    from goexplore.policies.policy import make_policy_spec  # these import torch
    from goexplore.training.device import find_device

    processor = find_device(device).type
    if env_spec.is_atari and processor == "cpu" and kind.parse(values).suits_sparse_features:
        values = {"encoder": "sparse", **values}
    spec, settings = make_policy_spec(env_spec, kind, values, role, warn)
    if processor == "cuda" and device in (None, "auto"):
        warn("This trains on the GPU. A small network can be faster with --device cpu.")
    for notice in settings.notices(values):
        warn(notice)
    return spec, settings


def keywords(**given: Any) -> dict[str, Any]:
    """Those that were given, as settings. A function goes by a name that the workers know."""
    return gather(
        None,
        {name: registry.share(each) if callable(each) else each for name, each in given.items() if each is not None},
    )
