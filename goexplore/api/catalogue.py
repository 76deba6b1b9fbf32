"""What can be chosen by name."""

from collections.abc import Mapping, Sequence
from inspect import get_annotations
from typing import Any

from goexplore import registry
from goexplore.agents.catalogue import LEARNERS, AgentEntry, all_agents, observations_of
from goexplore.agents.settings import AgentSettings
from goexplore.cells.catalogue import DOMAINS, KINDS
from goexplore.envs.spec import env_id, games
from goexplore.search.explorers import EXPLORERS
from goexplore.search.selectors import SELECTORS
from goexplore.settings import ExploreSettings
from goexplore.training.settings import TrainSettings
from robustify.settings import RobustifySettings


def available(kind: str) -> tuple[list[str], list[tuple[Any, ...]]]:
    """Column names and rows."""
    if kind == "envs":
        rows = [(game, env_id(game), "domain" if game in DOMAINS else "downscale") for game in games()]
        return ["name", "id", "cells"], list(rows)
    if kind == "settings":
        models = (
            ("", ExploreSettings),
            ("agent.", AgentSettings),
            ("robustify.", RobustifySettings),
            ("", TrainSettings),
        )
        return ["name", "default", "description"], [
            (prefix + name, field.default, field.description)
            for prefix, model in models
            for name, field in model.model_fields.items()
            if name in get_annotations(model) or (name == "seed" and model is ExploreSettings)
        ]
    agents = all_agents()
    if kind == "agents":
        columns = ["name", "roles", "actions", "observations", "description"]
        return columns, [(name, *map(", ".join, _fits(entry)), entry.description) for name, entry in agents.items()]
    described = {
        "cells": dict(KINDS),
        "selectors": _summaries(SELECTORS),
        "explorers": _summaries(EXPLORERS) | {name: entry.description for name, entry in agents.items()},
    }[kind]
    for name, home in registry.installed(kind).items():
        described.setdefault(name, f"{home.value}, from another package")
    return ["name", "description"], list(described.items())


def _fits(agent: AgentEntry) -> tuple[Sequence[str], ...]:
    """Its roles, actions and observations."""
    learner, for_bonus = LEARNERS[agent.learner], observations_of(agent.defaults.get("bonus"))
    return learner.roles, learner.actions, [each for each in learner.observations if each in for_bonus]


def _summaries(things: Mapping[str, object]) -> dict[str, str]:
    return {name: (thing.__doc__ or "").partition("\n")[0] for name, thing in things.items()}
