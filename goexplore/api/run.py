"""Starting and continuing jobs."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from archive.database import reach_server
from archive.reader import JobRecord, open_reader
from archive.trajectories import State
from archive.writer import refuse_existing
from goexplore import registry
from goexplore.api.folders import PHASE_2, Location, new_folder, phase_2_of, trust_servers
from goexplore.api.plans import EXPLORERS_AGENT, EXPLORERS_POLICY, keywords, plan_run, plan_training, settle_agent
from goexplore.api.runner import run_stored
from goexplore.api.scope import using_code, watched
from goexplore.api.sources import env_spec_of, is_demonstration, states_in, trajectory_in
from goexplore.cells.catalogue import KINDS
from goexplore.crashes import saving_crashes
from goexplore.envs.spec import EnvSpec, Factory
from goexplore.errors import GoExploreError
from goexplore.limits import GOALS, Limits, Until, parse_limits, parse_score, split_goal
from goexplore.search import job as exploring
from goexplore.settings import ExploreSettings, gather, split_off
from goexplore.views.progress import Progress
from goexplore.workers.cluster.connection import joining
from goexplore.workers.pool import worker_count
from robustify.settings import RobustifySettings
from robustify.solving.settings import SEARCH

if TYPE_CHECKING:
    from goexplore.policies.policy import Policy

# Where `run --robustify` stops training, unless it is given a number of frames.
MASTERED: Limits = {"success": 0.9}


def run(
    env: str | Factory,
    *,
    out: Location | None = None,
    db: str | None = None,
    start_from: Location | None = None,
    cells: str | Callable[..., Any] | None = None,
    selector: str | Callable[..., Any] | None = None,
    explorer: Location | Callable[..., Any] | None = None,
    returning: str | None = None,
    seed: int | None = None,
    frames: int | str | None = None,
    time: float | str | None = None,
    until: Until = None,
    workers: int | None = None,
    ray: str | None = None,
    device: str | None = None,
    robustify: bool = False,
    robustify_frames: int | str | None = None,
    config: Location | None = None,
    settings: Mapping[str, Any] | None = None,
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
    worker_count(workers)
    limits = parse_limits(frames, time, until, GOALS["explore"])
    explorer = os.fspath(explorer) if isinstance(explorer, os.PathLike) else explorer
    values = gather(config, settings) | keywords(cells=cells, selector=selector, explorer=explorer, seed=seed)
    values |= keywords(returning=returning)
    training_limits = parse_limits(robustify_frames, None) or (MASTERED if robustify else {})
    if training_limits and not limits:
        raise GoExploreError("Training starts when exploring ends, so give --frames, --time or --until.")
    return start_run(env, values, limits, training_limits, out, db, start_from, workers, ray, device, progress)


def start_run(
    env: str | Factory,
    values: dict[str, Any],
    limits: Limits,
    training_limits: Limits,
    out: Location | None,
    db: str | None,
    start_from: Location | None = None,
    workers: int | None = None,
    ray: str | None = None,
    device: str | None = None,
    progress: bool = False,
) -> Path:
    observer, known = Progress(progress), list[State]()
    if values.get("returning") == "policy" and (start_from is not None or ray):
        raise GoExploreError(f"--return policy cannot be used with {'--ray' if ray else '--from'}.")
    if out is not None:
        refuse_existing(Path(out))
    with using_code(True):  # whatever it names, the user has just typed
        with watched(workers, values, limits), _saving_crashes_of_checks(out):
            if start_from is not None:
                values, known = _inherit(Path(start_from), env, values)
            env_spec, chosen, plan = plan_run(env, values, training_limits, device, observer.warn)
            plan |= {} if start_from is None else {"start_from": str(start_from)}
            policy = _explorers_policy(chosen.explorer, env_spec) if EXPLORERS_POLICY in plan else None
        directory = new_folder(env_spec.short_name) if out is None else Path(out)
        server = reach_server(db)
        with joining(ray, workers) as cluster, watched(workers, values, limits):
            with observer:
                if chosen.returning == "policy":
                    from goexplore.training.returning.job import create  # imports torch

                    with saving_crashes(None, directory):
                        create(directory, server, env_spec, chosen, limits, plan[EXPLORERS_AGENT], observer.warn)
                else:
                    exploring.create(directory, server, env_spec, chosen, limits, plan, observer, known, policy)
            return run_stored(directory, {}, None if ray else workers, device, progress, cluster)


def robustify(
    *sources: Location,
    out: Location | None = None,
    db: str | None = None,
    best: str = "auto",
    cells: str | Callable[..., Any] | None = None,
    agent: str | None = None,
    obs: str | None = None,
    seed: int | None = None,
    start_from: Location | None = None,
    trust: bool = False,
    frames: int | str | None = None,
    time: float | str | None = None,
    until: Until = None,
    success: float | str | None = None,
    workers: int | None = None,
    device: str | None = None,
    config: Location | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: bool = False,
) -> Path:
    """Train a policy from runs or demonstration files (Phase 2), and return the job's folder.

    Progress along them is tracked through `cells`, which by default are those of the first run that has its own.
    `start_from` is a job whose policy is trained further. `success` is the least score of a success.
    """
    worker_count(workers)
    limits, warn = parse_limits(frames, time, until, GOALS["robustify"]), Progress(progress).warn
    # One file may serve both phases, so what only Phase 1 takes is left out.
    unprefixed, prefixed = split_off(PHASE_2, split_off(EXPLORERS_AGENT, split_off("env", gather(config))[0])[0])
    others = ExploreSettings.model_fields.keys() - RobustifySettings.model_fields.keys()
    values = {name: value for name, value in unprefixed.items() if name not in others} | prefixed
    values |= _unprefixed(gather(None, settings)) | keywords(cells=cells, agent=agent, obs=obs, seed=seed)
    values |= keywords(success=parse_score(success, "success"))
    inherits_cells = RobustifySettings.parse(values).knowledge and "cells" not in values
    if not sources:
        raise GoExploreError("Give at least one run or demonstration file.")
    trust_servers(trust, *sources)
    with using_code(trust, *sources, typed=values.values()), watched(workers, values, limits):
        found = [trajectory_in(Path(source), best) for source in sources]
        directory = new_folder(f"{found[0].env_spec.short_name}-policy") if out is None else Path(out)
        refuse_existing(directory)
        values |= {"cells": _cells_of(map(Path, sources), warn)} if inherits_cells else {}
        start, implied = _policy_to_start_from(start_from)
        implied |= {"warm_up": 0} if start else {}
        _, chosen = settle_agent(found[0].env_spec, RobustifySettings, implied | values, "robustifier", device, warn)

        from robustify.job import create  # imports torch

        create(directory, reach_server(db), found, chosen, limits, warn, start)
        return run_stored(directory, {}, workers, device, progress)


def train(
    env: str | Factory,
    *,
    out: Location | None = None,
    db: str | None = None,
    agent: str | None = None,
    obs: str | None = None,
    seed: int | None = None,
    start_from: Location | None = None,
    frames: int | str | None = None,
    time: float | str | None = None,
    until: Until = None,
    workers: int | None = None,
    device: str | None = None,
    config: Location | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: bool = False,
) -> Path:
    """Train an agent alone, from reset, and return the job's folder. `start_from` is a job to fine-tune."""
    worker_count(workers)
    limits = parse_limits(frames, time, until, GOALS["train"])
    values = _unprefixed(gather(config, settings)) | keywords(agent=agent, obs=obs, seed=seed)

    if out is not None:
        refuse_existing(Path(out))

    from goexplore.training.job import create  # imports torch

    with using_code(True), watched(workers, values, limits):
        start, implied = _policy_to_start_from(start_from)
        with _saving_crashes_of_checks(out):
            spec, chosen = plan_training(env, implied | values, device, Progress(progress).warn)
        directory = new_folder(f"{EnvSpec(id=spec.env).short_name}-{chosen.agent}") if out is None else Path(out)
        create(directory, reach_server(db), spec, chosen, limits, start)
        return run_stored(directory, {}, workers, device, progress)


def resume(
    directory: Location,
    *,
    phase: str | None = None,
    frames: int | str | None = None,
    time: float | str | None = None,
    until: Until = None,
    success: float | str | None = None,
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
    worker_count(workers)
    if phase not in (None, "explore", "robustify"):
        raise GoExploreError(f"phase must be explore or robustify, not {phase!r}.")
    directory, goals = Path(directory), [until] if isinstance(until, str) else list(until or [])
    explores = phase == "explore" or (
        not phase and any(split_goal(goal)[0].lower() not in GOALS["robustify"] + GOALS["train"] for goal in goals)
    )
    current = directory if explores else phase_2_of(directory) or directory
    trust_servers(trust, directory)
    with open_reader(current) as reader:
        job = reader.job
    if phase and phase != job.kind:
        raise GoExploreError(f"{directory} has no {phase} phase to resume.")
    limits = parse_limits(frames, time, goals, GOALS[job.kind])
    changes = keywords(success=parse_score(success, "success"))
    if changes and "success" not in GOALS[job.kind]:
        raise GoExploreError("--success is for a job of `solve` or `robustify`.")
    with using_code(trust, current):
        with watched(workers, job.settings, limits):
            _load_code(job)
        with (
            joining(ray if job.kind == "explore" and not job.returns_by_policy else None, workers) as cluster,
            watched(workers, job.settings, limits),
        ):
            now = run_stored(current, limits, None if cluster else workers, device, progress, cluster, changes)
    return directory if now == current else now.parent if current != directory and now.name == PHASE_2 else now


def _saving_crashes_of_checks(out: Location | None) -> AbstractContextManager[None]:
    """They come before a job's folder has its name."""
    return saving_crashes(None, new_folder("crash") if out is None else Path(out))


def _inherit(source: Path, env: str | Factory, values: dict[str, Any]) -> tuple[dict[str, Any], list[State]]:
    """Its actions mean the same only with its reset seed and its environment's arguments, so those are the defaults."""
    ours = EnvSpec.of(env)
    theirs, known = states_in(source, ours)
    inherited = {f"env.{name}": value for name, value in theirs.kwargs.items()}
    if (
        not ours.is_atari
        and ExploreSettings.parse({"reset_seed": values.get("reset_seed", theirs.seed)}).reset_seed != theirs.seed
    ):
        raise GoExploreError(f"{source} has reset_seed {theirs.seed}, and its actions would mean nothing with another.")
    return inherited | {"reset_seed": theirs.seed} | values, known


def _explorers_policy(folder: str, env_spec: EnvSpec) -> dict[str, bytes]:
    """The file that the run keeps of it, so that it goes on alike whatever becomes of the original."""
    from goexplore.api.evaluate import find_policy  # these import torch
    from goexplore.policies.policy import read_policy_file
    from goexplore.training.explorer import POLICY_FILE, check_policy

    path = find_policy(Path(folder), latest=False)
    check_policy(saved := read_policy_file(path), str(path), env_spec)
    return {POLICY_FILE: saved}


def _load_code(job: JobRecord) -> None:
    """All that a job, its explorer or its planned Phase 2 names, so that a refusal comes first and not in a worker."""
    tables = [job.settings, job.settings.get(PHASE_2, {}).get("settings", {})]
    if job.kind in ("explore", "solve"):
        tables.append(job.settings.get(EXPLORERS_AGENT if job.kind == "explore" else SEARCH, {}))
    for name in (table.get(role, "") for table in tables for role in ("cells", "selector", "explorer", "bonus")):
        if ":" in name and name != job.settings.get(EXPLORERS_POLICY):
            registry.load_reference(name)
    env_spec_of(job)


def _cells_of(sources: Iterable[Path], warn: Callable[[str], None]) -> str:
    for source in (each for each in sources if not is_demonstration(each)):
        with open_reader(source) as reader:
            name: str = reader.job.settings["cells"]
        try:
            registry.find("cells", name, KINDS)
        except GoExploreError as error:
            warn(f"The cells of {source} will not guide training. {error}")
        else:
            if name not in KINDS:
                return registry.usual_name(name)
    return "auto"


def _unprefixed(values: Mapping[str, Any]) -> dict[str, Any]:
    """A command that trains one agent takes its settings with or without the prefix of their table."""
    return {name.removeprefix(f"{PHASE_2}.").removeprefix(f"{EXPLORERS_AGENT}."): values[name] for name in values}


def _policy_to_start_from(location: Location | None) -> tuple["Policy | None", dict[str, Any]]:
    """Also returns the settings that follow from it, unless others are given."""
    if location is None:
        return None, {}

    from goexplore.api.evaluate import load_policy  # imports torch

    policy = load_policy(location)
    seen = policy.spec.preprocessor
    return policy, {} if seen.parts else {"obs": seen.obs, "encoder": "sparse" if seen.is_sparse else "cnn"}
