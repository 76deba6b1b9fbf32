"""What can be chosen by name."""

from collections.abc import Iterator, Mapping
from typing import Any

from goexplore import registry
from goexplore.agents.catalogue import all_agents
from goexplore.agents.settings import AgentSettings, TrainSettings
from goexplore.cells.catalogue import DOMAINS, KINDS
from goexplore.envs.games import env_id, games
from goexplore.search.explorers import EXPLORERS
from goexplore.search.selectors import SELECTORS
from goexplore.settings import ExploreSettings
from goexplore.training.returning.settings import ReturnSettings
from robustify.settings import BackwardSettings, RobustifySettings
from robustify.solving.settings import SolveSettings

Row = tuple[Any, ...]

# Those of Phase 2, each with the prefix under which it is listed. A name is listed with the first that has it.
_TRAINING: dict[type[AgentSettings], str] = {
    AgentSettings: "agent.",
    TrainSettings: "",
    BackwardSettings: "robustify.",
    RobustifySettings: "robustify.",
    SolveSettings: "solve.",
    ReturnSettings: "",
}


def available(kind: str) -> tuple[list[str], list[Row]]:
    """Column names and rows."""
    agents = all_agents()
    if kind == "envs":
        return ["name", "id", "cells"], [
            (game, env_id(game), "domain" if game in DOMAINS else "downscale") for game in games()
        ]
    if kind == "settings":
        return ["name", "default", "description"], [row for group in setting_groups() for row in group]
    if kind == "agents":
        columns = ["name", "roles", "actions", "observations", "description"]
        return columns, [
            (name, *map(", ".join, (entry.roles, entry.actions, entry.observations)), entry.description)
            for name, entry in agents.items()
        ]
    described = {
        "cells": dict(KINDS),
        "selectors": _summaries(SELECTORS),
        "explorers": _summaries(EXPLORERS) | {name: entry.description for name, entry in agents.items()},
    }[kind]
    for name, home in registry.installed(kind).items():
        described.setdefault(name, f"{home.value}, from another package")
    return ["name", "description"], list(described.items())


def setting_groups() -> Iterator[list[Row]]:
    """Phase 1's settings, and then those of each of `_TRAINING`."""
    yield [(name, field.default, field.description) for name, field in ExploreSettings.model_fields.items()]
    listed = {"seed"}
    for model, prefix in _TRAINING.items():
        fields = model.model_fields
        yield [
            (prefix + name, field.default, field.description) for name, field in fields.items() if name not in listed
        ]
        listed.update(fields)


def _summaries(things: Mapping[str, object]) -> dict[str, str]:
    return {name: (thing.__doc__ or "").partition("\n")[0] for name, thing in things.items()}
