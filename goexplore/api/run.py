"""The functions that start and continue jobs."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from archive.reader import JobRecord, open_reader
from goexplore import registry
from goexplore.api.folders import PHASE_2, Location, phase_2_of, trust_servers
from goexplore.api.kinds import KINDS, kind_of
from goexplore.api.plans import EXPLORERS_POLICY, Request, Values
from goexplore.api.runner import JobRunner
from goexplore.api.scope import using_code, watched
from goexplore.api.sources import env_spec_of, is_demonstration, trajectory_in
from goexplore.cells import catalogue
from goexplore.envs.spec import EnvSpec, Factory
from goexplore.errors import GoExploreError
from goexplore.jobs import Warn
from goexplore.limits import SEARCH_GOALS, Limits, Until, goals_in, parse_limits, parse_score, split_goal
from goexplore.settings import ExploreSettings, gather, split_off
from goexplore.views.progress import Progress
from robustify.settings import RobustifySettings

Code = str | Callable[..., Any] | None  # a name, FILE.py:NAME, or the function or class itself
Number = float | str | None  # As text it may have a unit, as in 2M or 10m.
Overrides = Mapping[str, Any] | None

# Where `run --robustify` stops training, unless it is given a number of frames.
MASTERED: Limits = {"success": 0.9}

# For `solve` in Atari: Phase 1's part of the frames and the time, and its limit if neither is given.
_SHARE_OF_PHASE_1 = 0.1
_PHASE_1: Limits = {"frames": 1_000_000}


def run(
    env: str | Factory,
    *,
    out: Location | None = None,
    db: str | None = None,
    start_from: Location | None = None,
    cells: Code = None,
    selector: Code = None,
    explorer: Location | Code = None,
    returning: str | None = None,
    seed: int | None = None,
    frames: Number = None,
    time: Number = None,
    until: Until = None,
    workers: int | None = None,
    ray: str | None = None,
    device: str | None = None,
    robustify: bool = False,
    robustify_frames: Number = None,
    config: Location | None = None,
    settings: Overrides = None,
    progress: bool = False,
) -> Path:
    """Explore an environment (Phase 1), and return the run's folder.

    `env` is a game, a Gymnasium id, MODULE:ID, FILE.py:FACTORY or a function that makes one. The first of `frames`,
    `time` and `until` to be reached ends the run. Keywords override `settings`, and those the `config` file.
    `start_from` is a run or a demonstration that gives the first cells. `explorer` may be a policy's folder.
    With `returning="policy"` nothing is restored, and a policy learns to return to the cells.
    With `workers=0` all is done in this process, where a debugger can reach it.
    `db` is the URL of a PostgreSQL database to keep the run in, and `ray` the HOST:PORT of a cluster to explore on.
    """
    limits = parse_limits(frames, time, until, SEARCH_GOALS)
    phase_2_limits = parse_limits(robustify_frames, None) or (MASTERED if robustify else {})
    values = combine(
        gather(config), settings, cells=cells, selector=selector, explorer=explorer, seed=seed, returning=returning
    )
    if phase_2_limits and not limits:
        raise GoExploreError("Training starts when exploring ends, so give --frames, --time or --until.")
    if values.get("returning") == "policy" and (start_from is not None or ray):
        raise GoExploreError(f"--return policy cannot be used with {'--ray' if ray else '--from'}.")
    request = Request("explore", env, values, Progress(progress), limits, phase_2_limits, start_from)
    with using_code(True):  # Whatever it names, the user has just typed.
        return JobRunner(workers, device, progress, ray).start(request, out, db)


def solve(
    env: str | Factory,
    *,
    out: Location | None = None,
    db: str | None = None,
    cells: Code = None,
    seed: int | None = None,
    frames: Number = None,
    time: Number = None,
    until: Until = None,
    success: Number = None,
    workers: int | None = None,
    device: str | None = None,
    config: Location | None = None,
    settings: Overrides = None,
    progress: bool = False,
) -> Path:
    """Train a policy that succeeds on new seeds, by searching those that it fails. Returns the job's folder.

    The arguments are those of `run`, and `until` takes success=SHARE or mean=SCORE.
    `success` is the least score of a success, in place of what the environment says.
    In Atari it is `run` and then `robustify`.
    """
    keywords = {"cells": cells, "seed": seed, f"{PHASE_2}.success": parse_score(success, "success")}
    values = combine(gather(config), settings, **keywords)
    with using_code(True):
        has_seeds = EnvSpec.of(env).traits.seed_matters
        limits = parse_limits(frames, time, until, KINDS["solve" if has_seeds else "robustify"].goals)
        request = Request("solve", env, values, Progress(progress), limits)
        return JobRunner(workers, device, progress).start(request if has_seeds else in_two_phases(request), out, db)


def robustify(
    *sources: Location,
    out: Location | None = None,
    db: str | None = None,
    best: str = "auto",
    cells: Code = None,
    agent: str | None = None,
    obs: str | None = None,
    seed: int | None = None,
    start_from: Location | None = None,
    trust: bool = False,
    frames: Number = None,
    time: Number = None,
    until: Until = None,
    success: Number = None,
    workers: int | None = None,
    device: str | None = None,
    config: Location | None = None,
    settings: Overrides = None,
    progress: bool = False,
) -> Path:
    """Train a policy from runs or demonstration files (Phase 2), and return the job's folder.

    Progress along them is tracked through `cells`, which by default are those of the first run that has its own.
    `start_from` is a job whose policy is trained further. `success` is the least score of a success.
    """
    kind = KINDS["robustify"]
    limits = parse_limits(frames, time, until, kind.goals)
    in_file = {name: value for name, value in gather(config).items() if not _is_only_for_phase_1(name)}
    success = parse_score(success, "success")
    values = combine(in_file, settings, cells=cells, agent=agent, obs=obs, seed=seed, success=success)
    for name in split_off("env", values)[1]:
        raise GoExploreError(f"env.{name} cannot be given here, as a demonstration names its environment's arguments.")
    given = kind.route(values).agent
    inherits_cells = RobustifySettings.parse(given).knowledge and "cells" not in given
    if not sources:
        raise GoExploreError("Give at least one run or demonstration file.")
    trust_servers(trust, *sources)
    observer = Progress(progress)
    with using_code(trust, *sources, typed=given.values()):
        with watched(workers, given, limits):
            demos = [trajectory_in(Path(source), best) for source in sources]
        if inherits_cells:
            values["cells"] = _cells_of(map(Path, sources), observer.warn)
        request = Request("robustify", demos[0].env, values, observer, limits, {}, start_from, demos)
        return JobRunner(workers, device, progress).start(request, out, db)


def train(
    env: str | Factory,
    *,
    out: Location | None = None,
    db: str | None = None,
    agent: str | None = None,
    obs: str | None = None,
    seed: int | None = None,
    start_from: Location | None = None,
    frames: Number = None,
    time: Number = None,
    until: Until = None,
    workers: int | None = None,
    device: str | None = None,
    config: Location | None = None,
    settings: Overrides = None,
    progress: bool = False,
) -> Path:
    """Train an agent alone, from reset, and return the job's folder. `start_from` is a job to fine-tune."""
    limits = parse_limits(frames, time, until, KINDS["train"].goals)
    values = combine(gather(config), settings, agent=agent, obs=obs, seed=seed)
    request = Request("train", env, values, Progress(progress), limits, start_from=start_from)
    with using_code(True):
        return JobRunner(workers, device, progress).start(request, out, db)


def resume(
    directory: Location,
    *,
    phase: str | None = None,
    frames: Number = None,
    time: Number = None,
    until: Until = None,
    success: Number = None,
    workers: int | None = None,
    ray: str | None = None,
    device: str | None = None,
    trust: bool = False,
    progress: bool = False,
) -> Path:
    """Continue a job, towards new limits if any are given.

    Once a run's Phase 2 has begun, that is the job, unless `phase` is "explore" or `until` names a goal of Phase 1.
    `success` changes the least score of a success, after `solve` or `robustify`.
    """
    if phase not in (None, "explore", "robustify"):
        raise GoExploreError(f"phase must be explore or robustify, not {phase!r}.")
    directory = Path(directory)
    goals = goals_in(until)
    has_goal_of_phase_1 = any(split_goal(goal)[0].lower() not in KINDS["solve"].goals for goal in goals)
    explores = phase == "explore" if phase else has_goal_of_phase_1
    phase_2 = None if explores else phase_2_of(directory)
    trust_servers(trust, directory)
    with open_reader(phase_2 or directory) as reader:
        job = reader.job
    if phase and phase != job.kind:
        raise GoExploreError(f"{directory} has no {phase} phase to resume.")
    kind = kind_of(job)
    limits = parse_limits(frames, time, goals, kind.goals)
    changes = combine({}, None, success=parse_score(success, "success"))
    if changes and "success" not in kind.goals:
        raise GoExploreError("--success is for a job of `solve` or `robustify`.")
    runner = JobRunner(workers, device, progress, ray if kind is KINDS["explore"] else None)
    with using_code(trust, phase_2 or directory):
        with watched(workers, job.settings, limits):
            _load_code(job)
        with runner.joined(job.settings, limits):
            return (runner.run_phase_2 if phase_2 else runner.run)(directory, limits, changes)


def combine(in_file: Values, settings: Overrides, **keywords: Any) -> Values:
    """All that a user has given, in the order in which it wins: the file, `settings`, and then the keywords.

    Within each of those, a name with a prefix wins. A function goes by a name that the workers know.
    """
    named = {name: _by_name(value) for name, value in keywords.items() if value is not None}
    values: Values = {}
    for layer in (in_file, gather(None, settings), gather(None, named)):
        for name in sorted(layer, key=lambda name: "." in name):
            values.pop(name, None)
            values[name] = layer[name]
    return values


def _by_name(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return registry.share(value) if callable(value) else value


def in_two_phases(request: Request) -> Request:
    """A run with a planned Phase 2, which share the request's frames and time."""
    budgets = {name: limit for name, limit in request.limits.items() if name != "success"}
    for_search: Limits = {name: math.ceil(_SHARE_OF_PHASE_1 * limit) for name, limit in budgets.items()}
    for_training = request.limits | {name: max(limit - for_search[name], 1) for name, limit in budgets.items()}
    return request._replace(kind="explore", limits=for_search or _PHASE_1, phase_2_limits=for_training or MASTERED)


def _is_only_for_phase_1(name: str) -> bool:
    """One file may serve both phases."""
    is_for_search = name in ExploreSettings.model_fields and name not in RobustifySettings.model_fields
    return is_for_search or name.startswith(("env.", "agent."))


def _load_code(job: JobRecord) -> None:
    """All that a job, its explorer or its planned Phase 2 names, so that a refusal comes first and not in a worker."""
    for table in kind_of(job).tables:
        for role in ("cells", "selector", "explorer", "bonus"):
            name = table.stored(job).get(role, "")
            if ":" in name and name != job.settings.get(EXPLORERS_POLICY):
                registry.load_reference(name)
    env_spec_of(job)


def _cells_of(sources: Iterable[Path], warn: Warn) -> str:
    """Those of the first run that has its own, if they can be loaded."""
    for source in (each for each in sources if not is_demonstration(each)):
        with open_reader(source) as reader:
            name: str = reader.job.settings["cells"]
        if name not in catalogue.KINDS:
            try:
                registry.find("cells", name, {})
                return registry.usual_name(name)
            except GoExploreError as error:
                warn(f"The cells of {source} will not guide training. {error}")
    return "auto"
