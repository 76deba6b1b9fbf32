"""Saying what a job would meet in an environment, without starting one."""

import json
import time
from collections.abc import Callable, Mapping
from statistics import median
from typing import Any

import numpy as np

from archive.memory import Archive
from goexplore.api.folders import Location
from goexplore.api.plans import keywords, plan_run
from goexplore.api.scope import using_code, watched
from goexplore.cells import catalogue
from goexplore.cells.base import DYING
from goexplore.envs.checks import what_seeds_change
from goexplore.envs.determinism import InexactError
from goexplore.envs.gym import GymSimulator
from goexplore.envs.observations import ObservationError, Part, Survey
from goexplore.envs.spec import Factory, Recipe
from goexplore.errors import GoExploreError, describe_users_error
from goexplore.search.job import first_archive, restorable
from goexplore.settings import ExploreSettings, gather

_KEYS = (
    *("env", "problem", "notices", "follows_api", "actions", "observations", "has_masks", "repeats", "restoring"),
    *("remakes", "snapshot_bytes", "snapshot_seconds", "restore_seconds", "steps", "steps_per_second"),
    *("cells", "features", "cells_seen", "seeds_change"),
)
_STEPS, _SNAPSHOTS = 500, 10
_MEAN_HOLD = 4  # steps


def check(
    env: str | Factory,
    *,
    cells: str | Callable[..., Any] | None = None,
    config: Location | None = None,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Put an environment through a job's checks. The keys are those of `goexplore check --json`.

    `problem` is why `run` would refuse it, or None. What could not be found out before that is None too.
    """
    values, notices = gather(config, settings) | keywords(cells=cells), list[str]()
    found: dict[str, Any] = dict.fromkeys(_KEYS) | {"env": getattr(env, "__name__", str(env))}
    try:
        with using_code(True), watched(None, values, {}):
            recipe, chosen, _ = plan_run(env, values, {}, None, notices.append)
            found["env"] = recipe.id
            archive, chosen = first_archive(recipe, chosen, notices.append)
            restoring, remakes = archive.counters.restoring, archive.counters.remakes
            found |= {"follows_api": True, "repeats": True, "restoring": restoring or "own", "remakes": remakes}
            found |= _measure(restorable(recipe, archive.counters), chosen, archive)
    except InexactError as error:
        found |= {"problem": str(error), "follows_api": True, "repeats": False}
    except GoExploreError as error:
        found["problem"] = str(error)
    except Exception as error:
        if not (described := describe_users_error(error)):
            raise
        found["problem"] = described
    return found | {"notices": list(dict.fromkeys(notices))}


def _measure(recipe: Recipe, settings: ExploreSettings, archive: Archive) -> dict[str, Any]:
    simulator, rng = catalogue.simulator_for(settings.cells, recipe), np.random.default_rng(0)
    cells = catalogue.make_cells(settings, catalogue.CellParams.of(archive.counters), archive.counters.parts, simulator)
    seen, snapshots, stepping, taking, restoring, has_masks = set(), [], 0.0, [], [], False
    for step, fresh in enumerate(simulator.controls.random(_STEPS, rng)):
        if not step or rng.random() * _MEAN_HOLD < 1:
            action = fresh
        has_masks |= simulator.action_mask is not None
        action, began = simulator.allowed(action, rng), time.perf_counter()
        _, is_over = simulator.step(action)
        stepping += time.perf_counter() - began
        if is_over:
            simulator.reset()
        seen.add(cells.identify(simulator))
        if step % (_STEPS // _SNAPSHOTS) == _MEAN_HOLD:
            began = time.perf_counter()
            snapshots.append(simulator.snapshot())
            taking.append(time.perf_counter() - began)
    for snapshot in snapshots:
        began = time.perf_counter()
        simulator.restore(snapshot)
        restoring.append(time.perf_counter() - began)
    found = {
        "has_masks": has_masks,
        "snapshot_bytes": round(median(map(len, snapshots))),
        "snapshot_seconds": median(taking),
        "restore_seconds": median(restoring),
        "steps": _STEPS,
        "steps_per_second": round(_STEPS / stepping),
        "cells": settings.cells,
        "features": json.loads(next(iter(archive.cells.values())).features or "null"),
        "cells_seen": len(seen - {None, DYING}),
    }
    if not isinstance(simulator, GymSimulator):
        return found | {
            "actions": f"Discrete({simulator.controls.size})",
            "observations": "the screen, or RAM",
            "seeds_change": "nothing",
        }
    found["actions"] = " ".join(str(simulator.layers[0].action_space).split())
    try:
        parts = tuple(map(Part.model_validate, archive.counters.parts)) or Survey(simulator).parts
    except ObservationError:  # a notice has said why
        return found
    return found | {
        "observations": ", ".join(map(_describe, parts)),
        "seeds_change": what_seeds_change(simulator, parts),
    }


def _describe(part: Part) -> str:
    if part.kind == "image":
        height, width = part.sides
        return (
            f"{part.name} (an image {width} wide and {height} high{', stacked' if part.layout.newest_planes else ''})"
        )
    counted = f"{part.size:,} {part.kind.removesuffix('s' if part.size == 1 else '')}"
    others = {"category": f"one of {part.categories:,} values", "text": "text"}
    return f"{part.name} ({others.get(part.kind, counted)})"
