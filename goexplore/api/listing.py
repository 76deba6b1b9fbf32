"""What can be chosen by name."""

from collections.abc import Mapping
from inspect import get_annotations
from typing import Any

from goexplore.agents.catalogue import AGENTS, ROLES, observations_of
from goexplore.agents.settings import AgentSettings
from goexplore.baselines.settings import TrainSettings
from goexplore.cells.catalogue import DOMAINS, KINDS
from goexplore.envs.games import env_id, games
from goexplore.search.explorers import EXPLORERS
from goexplore.search.selectors import SELECTORS
from goexplore.settings import ExploreSettings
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
    if kind == "agents":
        return ["name", "roles", "observations", "description"], [
            (name, ", ".join(ROLES), ", ".join(observations_of(name)), entry.description)
            for name, entry in AGENTS.items()
        ]
    described = {
        "cells": KINDS,
        "selectors": _summaries(SELECTORS),
        "explorers": _summaries(EXPLORERS) | {name: entry.description for name, entry in AGENTS.items()},
    }
    return ["name", "description"], list(described[kind].items())


def _summaries(things: Mapping[str, object]) -> dict[str, str]:
    return {name: (thing.__doc__ or "").partition("\n")[0] for name, thing in things.items()}
