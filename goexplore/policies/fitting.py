"""An agent's settings and its policy's description, for one environment."""

from collections.abc import Mapping
from typing import Any, TypeVar

from archive.errors import GoExploreError
from goexplore.agents.fitting import check_fit
from goexplore.agents.networks import Design
from goexplore.agents.settings import AgentSettings
from goexplore.envs.general import General
from goexplore.envs.observations import find_parts
from goexplore.envs.recipes import Recipe
from goexplore.policies.conditions import Conditions
from goexplore.policies.policy import MOST_ACTIONS, PolicySpec
from goexplore.policies.senses import Senses

_Settings = TypeVar("_Settings", bound=AgentSettings)


def fit(recipe: Recipe, kind: type[_Settings], values: Mapping[str, Any], role: str) -> tuple[PolicySpec, _Settings]:
    """Refuses an agent that does not fit."""
    if recipe.is_atari:
        settings = kind.parse(values)
        spec = PolicySpec.of_game(recipe.id, settings)
    else:
        simulator = General(recipe)
        senses, controls = Senses.of_parts(find_parts(simulator)), simulator.controls
        settings = kind.parse({"obs": senses.obs, **values})
        if settings.obs != senses.obs:
            raise GoExploreError(f"{recipe.id} has {senses.obs} observations, so obs cannot be {settings.obs}.")
        if controls.size > MOST_ACTIONS:
            raise GoExploreError(f"{recipe.id} has {controls.size:,} actions, and an agent takes {MOST_ACTIONS:,}.")
        spec = PolicySpec(
            env=recipe.id,
            senses=senses,
            action_count=controls.size,
            is_continuous=controls.is_continuous,
            design=Design.of(settings),
            conditions=Conditions(recipe=recipe, controls=controls),
        )
    check_fit(settings, spec.spaces, role)
    return spec, settings
