"""Saying what a job would meet in an environment, without starting one."""

import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from archive.memory import Archive
from goexplore.api.folders import Location
from goexplore.api.plans import EXPLORERS_AGENT, keywords, plan_run, plan_solving, plan_training
from goexplore.api.run import MASTERED
from goexplore.api.scope import using_code, watched
from goexplore.cells import catalogue
from goexplore.cells.base import DYING
from goexplore.envs import is_atari
from goexplore.envs.checks import what_seeds_change
from goexplore.envs.determinism import InexactError
from goexplore.envs.gym import GymSimulator
from goexplore.envs.observations import ObservationError, Part, Survey
from goexplore.envs.pace import pace_of
from goexplore.envs.spec import EnvSpec, Factory
from goexplore.errors import GoExploreError, Remark, describe_users_error
from goexplore.search.job import first_archive, restorable
from goexplore.settings import ExploreSettings, gather
from goexplore.views.progress import Progress

_KEYS = (
    *("env", "problem", "notices", "follows_api", "actions", "observations", "has_masks", "repeats", "restoring"),
    *("remakes", "snapshot_bytes", "snapshot_seconds", "restore_seconds", "steps", "steps_per_second"),
    *("cells", "features", "cells_seen", "seeds_change", "refusals"),
)
_STEPS, _SNAPSHOTS = 500, 10
_MEAN_HOLD = 4  # steps
_CELL_SETTINGS = ("cells", "attributes")

_Values = Mapping[str, Any]
_Warn = Callable[[str], None]


def check(
    env: str | Factory,
    *,
    cells: str | Callable[..., Any] | None = None,
    config: Location | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Put an environment through a job's checks. The keys are those of `goexplore check --json`.

    `problem` is why `run` would refuse it, or None. What could not be found out before that is None too.
    `refusals` has the reason for each command that would refuse it.
    """
    values, notices = gather(config, settings) | keywords(cells=cells), list[str]()
    found: dict[str, Any] = dict.fromkeys(_KEYS) | {"env": getattr(env, "__name__", str(env))}
    refusals: dict[str, str] = {}

    def warn(message: str) -> None:
        if isinstance(message, Remark):
            Progress(progress).say(message)
        else:
            notices.append(message)

    try:
        with using_code(True), watched(None, values, {}):
            with _noting_refusal(refusals, "run"):
                _check_run(env, values, warn, found)
            for command, start in _TRAINING.items():
                with _noting_refusal(refusals, command), TemporaryDirectory() as folder:
                    start(env, values, Path(folder) / "job", warn)
    except GoExploreError as error:  # a hang or an exit, which every command would meet
        refusals = dict.fromkeys(("run", *_TRAINING), str(error)) | refusals
    if "run" in refusals:  # it starts from a run
        refusals.setdefault("robustify", refusals["run"])
    return found | {"problem": refusals.get("run"), "refusals": refusals, "notices": list(dict.fromkeys(notices))}


@contextmanager
def _noting_refusal(refusals: dict[str, str], command: str) -> Iterator[None]:
    try:
        yield
    except GoExploreError as error:
        refusals[command] = str(error)
    except Exception as error:
        # The way to a crash is saved in a folder that is gone by now.
        error.__notes__ = [note for note in getattr(error, "__notes__", ()) if "crash.json" not in note]
        if not (described := describe_users_error(error)):
            raise
        refusals[command] = described


def _check_run(env: str | Factory, values: _Values, warn: _Warn, found: dict[str, Any]) -> None:
    """It fills in `found` as far as it gets."""
    env_spec, chosen, _ = plan_run(env, values, {}, None, warn)
    found["env"] = env_spec.id
    try:
        archive, chosen = first_archive(env_spec, chosen, warn)
    except InexactError:
        found |= {"follows_api": True, "repeats": False}
        raise
    restoring, remakes = archive.counters.restoring, archive.counters.remakes
    found |= {"follows_api": True, "repeats": True, "restoring": restoring or "own", "remakes": remakes}
    found |= _measure(restorable(env_spec, archive.counters), chosen, archive)


# Each of these does what its command does before the job starts. Those that create a job import torch.


def _start_solve(env: str | Factory, values: _Values, folder: Path, warn: _Warn) -> None:
    from robustify.solving.job import create

    if is_atari(EnvSpec.of(env).id):
        _start_robustify(env, values, folder, warn)
    else:
        create(folder, None, *plan_solving(env, _only(values, *_CELL_SETTINGS)), {}, warn)


def _start_train(env: str | Factory, values: _Values, folder: Path, warn: _Warn) -> None:
    plan_training(env, _only(values), "cpu", warn)


def _start_robustify(env: str | Factory, values: _Values, folder: Path, warn: _Warn) -> None:
    plan_run(env, values, MASTERED, "cpu", warn)


def _start_returning(env: str | Factory, values: _Values, folder: Path, warn: _Warn) -> None:
    from goexplore.training.returning.job import create

    values = _only(values, *_CELL_SETTINGS, "reset_seed") | {"returning": "policy"}
    env_spec, chosen, plan = plan_run(env, values, {}, "cpu", warn)
    create(folder, None, env_spec, chosen, {}, plan[EXPLORERS_AGENT], warn)


_TRAINING = {
    "solve": _start_solve,
    "train": _start_train,
    "robustify": _start_robustify,
    "run --return policy": _start_returning,
}


def _only(values: _Values, *names: str) -> dict[str, Any]:
    """The environment's arguments, and these settings. The others are meant for `run`."""
    return {name: value for name, value in values.items() if name.startswith("env.") or name in names}


def _measure(env_spec: EnvSpec, settings: ExploreSettings, archive: Archive) -> dict[str, Any]:
    simulator, rng = catalogue.simulator_for(settings.cells, env_spec), np.random.default_rng(0)
    cells = catalogue.make_cells(settings, catalogue.CellParams.of(archive.counters), archive.counters.parts, simulator)
    seen, snapshots, stepping, taking, restoring, has_masks = set(), [], 0.0, [], [], False
    steps = pace_of(env_spec).steps_to_verify(_STEPS)
    for step, fresh in enumerate(simulator.controls.random(steps, rng)):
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
        "steps": steps,
        "steps_per_second": round(steps / stepping),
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
