"""Saying what a job would meet in an environment, without starting one."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from archive.credentials import scrub
from archive.memory import Archive
from goexplore.api.folders import Location
from goexplore.api.kinds import make_plan
from goexplore.api.plans import Request, Values
from goexplore.api.run import MASTERED, Code, Overrides, combine, in_two_phases
from goexplore.api.scope import using_code, watched
from goexplore.cells import catalogue
from goexplore.cells.base import DYING
from goexplore.envs.checks import what_seeds_change
from goexplore.envs.determinism import InexactError, find_returning
from goexplore.envs.gym import GymSimulator
from goexplore.envs.observations import ObservationError, Part, Survey
from goexplore.envs.pace import pace_of
from goexplore.envs.simulator import Simulator
from goexplore.envs.spec import EnvSpec, Factory
from goexplore.errors import GoExploreError, Remark, describe_users_error
from goexplore.jobs import NewJob
from goexplore.search.job import first_archive, restorable
from goexplore.settings import ExploreSettings, gather
from goexplore.views.progress import Progress

_KEYS = (
    *("env", "problem", "notices", "follows_api", "actions", "observations", "has_masks", "repeats", "restoring"),
    *("remakes", "snapshot_bytes", "snapshot_seconds", "restore_seconds", "steps", "steps_per_second"),
    *("cells", "features", "cells_seen", "seeds_change", "rejected", "refusals"),
)
_STEPS = 500
_SNAPSHOTS = 10
_MEAN_HOLD = 4  # steps


class _Notices(Progress):
    """It keeps warnings for the result, and does not show them."""

    def __init__(self, shown: bool) -> None:
        super().__init__(shown)
        self.notices: list[str] = []

    def warn(self, message: str) -> None:
        if isinstance(message, Remark):
            self.say(message)
        elif message not in self.notices:
            self.notices.append(message)


def check(
    env: str | Factory,
    *,
    cells: Code = None,
    config: Location | None = None,
    settings: Overrides = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Put an environment through a job's checks. The keys are those of `goexplore check --json`.

    `problem` is why `run` would refuse it, or None. What could not be found out before that is None too.
    `refusals` has the reason for each command that would refuse it.
    """
    observer = _Notices(progress)
    run = Request("explore", env, combine(gather(config), settings, cells=cells), observer)
    training = _training_requests(run._replace(device="cpu"))
    found: Values = dict.fromkeys(_KEYS) | {"env": getattr(env, "__name__", str(env))}
    refusals: dict[str, str] = {}
    try:
        with using_code(True), watched(None, run.values, {}):
            with _noting_refusal(refusals, "run"):
                _check_run(run, found)
            for command, request in training.items():
                with _noting_refusal(refusals, command):
                    _check_training(request)
    except GoExploreError as error:  # This is a hang or an exit, which every command would meet.
        refusals = dict.fromkeys(["run", *training], str(error)) | refusals
    if "run" in refusals:  # Phase 2 starts from a run.
        refusals.setdefault("robustify", refusals["run"])
    refusals = {command: scrub(why) for command, why in refusals.items()}
    return found | {"problem": refusals.get("run"), "refusals": refusals, "notices": list(map(scrub, observer.notices))}


def _training_requests(run: Request) -> dict[str, Request]:
    """The same environment in each command that trains. Of the run's settings, each takes only what suits it."""

    def only(*names: str) -> Values:
        return {name: value for name, value in run.values.items() if name.startswith("env.") or name in names}

    return {
        "solve": run._replace(kind="solve", values=only("cells", "attributes")),
        "train": run._replace(kind="train", values=only()),
        "robustify": run._replace(phase_2_limits=MASTERED),
        "run --return policy": run._replace(values=only("cells", "attributes", "reset_seed") | {"returning": "policy"}),
    }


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


def _check_run(request: Request, found: Values) -> None:
    """It fills in `found` as far as it gets."""
    plan = make_plan(request)
    assert plan.search
    found["env"] = plan.env_spec.id
    try:
        archive, settings = first_archive(plan.env_spec, plan.search, request.observer.warn)
    except InexactError:
        found |= {"follows_api": True, "repeats": False}
        raise
    counters = archive.counters
    found |= {
        "follows_api": True,
        "repeats": True,
        "restoring": counters.restoring or "own",
        "remakes": counters.remakes,
    }
    rejected = find_returning(plan.env_spec).rejected if counters.restoring else {}
    found["rejected"] = {way: scrub(why) for way, why in rejected.items()}
    found |= _measure(restorable(plan.env_spec, counters), settings, archive)


def _check_training(request: Request) -> None:
    """It does all that the command does before the job starts, apart from what `_check_run` has done."""
    if request.kind == "solve" and not EnvSpec.of(request.env).traits.seed_matters:
        request = in_two_phases(request)
    plan = make_plan(request)
    if not plan.search:
        with TemporaryDirectory() as folder:
            plan.create(NewJob(Path(folder, "job"), None, {}, request.observer))


def _measure(env_spec: EnvSpec, settings: ExploreSettings, archive: Archive) -> Values:
    """Play at random, holding each action for a while."""
    simulator = catalogue.simulator_for(settings.cells, env_spec)
    cells = catalogue.make_cells(settings, catalogue.CellParams.of(archive.counters), archive.counters.parts, simulator)
    rng = np.random.default_rng(0)
    steps = pace_of(env_spec).steps_to_verify(_STEPS)
    seconds = defaultdict[str, list[float]](list)

    def timed(method: Callable[..., Any], *arguments: Any) -> Any:
        began = time.perf_counter()
        result = method(*arguments)
        seconds[method.__name__].append(time.perf_counter() - began)
        return result

    seen = set()
    snapshots = []
    has_masks = False
    for step, fresh in enumerate(simulator.controls.random(steps, rng)):
        if not step or rng.random() * _MEAN_HOLD < 1:
            action = fresh
        has_masks |= simulator.action_mask is not None
        action = simulator.allowed(action, rng)
        _, is_over = timed(simulator.step, action)
        if is_over:
            simulator.reset()
        seen.add(cells.identify(simulator))
        if step % (_STEPS // _SNAPSHOTS) == _MEAN_HOLD:
            snapshots.append(timed(simulator.snapshot))
    for snapshot in snapshots:
        timed(simulator.restore, snapshot)
    return _spaces(simulator, archive) | {
        "has_masks": has_masks,
        "snapshot_bytes": round(median(map(len, snapshots))),
        "snapshot_seconds": median(seconds["snapshot"]),
        "restore_seconds": median(seconds["restore"]),
        "steps": steps,
        "steps_per_second": round(steps / sum(seconds["step"])),
        "cells": settings.cells,
        "features": json.loads(next(iter(archive.cells.values())).features or "null"),
        "cells_seen": len(seen - {None, DYING}),
    }


def _spaces(simulator: Simulator, archive: Archive) -> Values:
    if not isinstance(simulator, GymSimulator):
        actions = f"Discrete({simulator.controls.size})"
        return {"actions": actions, "observations": "the screen, or RAM", "seeds_change": "nothing"}
    found = {"actions": " ".join(str(simulator.layers[0].action_space).split())}
    with suppress(ObservationError):  # A notice has said why.
        parts = tuple(map(Part.model_validate, archive.counters.parts)) or Survey(simulator).parts
        found["observations"] = ", ".join(map(_describe, parts))
        found["seeds_change"] = what_seeds_change(simulator, parts)
    return found


def _describe(part: Part) -> str:
    if part.kind == "image":
        height, width = part.sides
        return (
            f"{part.name} (an image {width} wide and {height} high{', stacked' if part.layout.newest_planes else ''})"
        )
    counted = f"{part.size:,} {part.kind.removesuffix('s' if part.size == 1 else '')}"
    others = {"category": f"one of {part.categories:,} values", "text": "text"}
    return f"{part.name} ({others.get(part.kind, counted)})"
