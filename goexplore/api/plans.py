"""From what a user gives to the settings that a job stores. Whatever is wrong is refused before a folder is made."""

from collections.abc import Mapping
from typing import Any, TypeVar

from goexplore.agents.catalogue import is_agent
from goexplore.agents.settings import AgentSettings
from goexplore.api.sources import PHASE_2
from goexplore.envs.spec import Factory, Recipe
from goexplore.errors import GoExploreError
from goexplore.limits import Limits
from goexplore.search import job as exploring
from goexplore.settings import OUTSIDE_ATARI, ExploreSettings, split_off
from robustify.settings import TRAINING_OUTSIDE_ATARI, RobustifySettings

EXPLORERS_AGENT = "agent"  # the table of a run's settings that is for it

_Agent = TypeVar("_Agent", bound=AgentSettings)


def plan_run(
    env: str | Factory, values: Mapping[str, Any], training_limits: Limits, device: str | None
) -> tuple[Recipe, ExploreSettings, dict[str, Any]]:
    """The last is the settings of an explorer that learns and, if it has limits, of Phase 2."""
    values, for_env = split_off("env", values)
    values, for_training = split_off(PHASE_2, values)
    values, for_agent = split_off(EXPLORERS_AGENT, values)
    recipe = Recipe.of(env, for_env, ExploreSettings.parse(values).reset_seed)
    chosen = exploring.resolve(ExploreSettings.parse(defaults_for(recipe, values, OUTSIDE_ATARI) | values), recipe)
    for_training = {"seed": chosen.seed, "method": chosen.method} | for_training
    RobustifySettings.parse(for_training)
    plan: dict[str, Any] = {}
    if is_agent(chosen.explorer):
        for_agent = {"seed": chosen.seed} | for_agent | {"agent": chosen.explorer}
        plan[EXPLORERS_AGENT] = settle_agent(recipe, AgentSettings, for_agent, device).model_dump()
    elif for_agent:
        raise GoExploreError(f"agent.{min(for_agent)} is for an explorer that learns, and {chosen.explorer} does not.")
    if training_limits:
        training = settle_agent(recipe, RobustifySettings, for_training, device)
        plan[PHASE_2] = {"settings": training.model_dump(), "limits": training_limits}
    return recipe, chosen, plan


def settle_agent(recipe: Recipe, kind: type[_Agent], values: Mapping[str, Any], device: str | None) -> _Agent:
    from goexplore.policies.policy import fit  # these import torch
    from goexplore.training.hardware import find_device

    find_device(device)
    if kind is not RobustifySettings:
        return fit(recipe, kind, values, "explorer")[1]
    return fit(recipe, kind, {**defaults_for(recipe, values, TRAINING_OUTSIDE_ATARI), **values}, "robustifier")[1]


def defaults_for(recipe: Recipe, values: Mapping[str, Any], outside_atari: Mapping[str, Any]) -> dict[str, Any]:
    """Those that the environment changes. The paper's method keeps its own."""
    return {} if recipe.is_atari or values.get("method") == "paper" else dict(outside_atari)
