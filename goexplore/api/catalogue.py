"""What can be chosen by name."""

from collections.abc import Iterator, Mapping, Sequence
from inspect import get_annotations
from typing import Any

from goexplore import registry
from goexplore.agents.catalogue import LEARNERS, AgentEntry, all_agents, observations_of
from goexplore.agents.settings import AgentSettings, TrainSettings
from goexplore.cells.catalogue import DOMAINS, KINDS
from goexplore.envs.games import env_id, games
from goexplore.search.explorers import EXPLORERS
from goexplore.search.selectors import SELECTORS
from goexplore.settings import ExploreSettings, Settings
from goexplore.training.returning.settings import ReturnSettings
from robustify.settings import RobustifySettings
from robustify.solving.settings import SolveSettings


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
            ("solve.", SolveSettings),
            ("", TrainSettings),
            ("", ReturnSettings),
        )
        return ["name", "default", "description"], [row for each in models for row in _settings(*each)]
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


def _settings(prefix: str, model: type[Settings]) -> Iterator[tuple[Any, ...]]:
    """Those that the model has not from the one before it in the list."""
    before = AgentSettings if issubclass(model, TrainSettings) else Settings
    for name, field in model.model_fields.items():
        if name in get_annotations(model) or name not in before.model_fields or model is ExploreSettings:
            yield prefix + name, field.default, field.description


def _fits(agent: AgentEntry) -> tuple[Sequence[str], ...]:
    """Its roles, actions and observations."""
    learner, for_bonus = LEARNERS[agent.learner], observations_of(agent.defaults.get("bonus"))
    return learner.roles, learner.actions, [each for each in learner.observations if each in for_bonus]


def _summaries(things: Mapping[str, object]) -> dict[str, str]:
    return {name: (thing.__doc__ or "").partition("\n")[0] for name, thing in things.items()}
