"""Starting and continuing jobs."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from archive.database import reach_server
from archive.reader import Job, open_reader
from archive.writer import refuse_existing
from goexplore import registry
from goexplore.api.plans import EXPLORERS_AGENT, plan_run, settle_agent
from goexplore.api.runner import carry_on
from goexplore.api.sources import PHASE_2, Location, new_folder, phase_2_of, recipe_of, trajectory_in
from goexplore.envs.spec import Factory, Recipe
from goexplore.errors import GoExploreError
from goexplore.limits import GOALS, Limits, Until, parse_limits
from goexplore.search import job as exploring
from goexplore.settings import ExploreSettings, gather, split_off
from goexplore.views.progress import Progress
from goexplore.workers.cluster.connection import joining
from goexplore.workers.pool import worker_count
from robustify.settings import RobustifySettings

# Where `run --robustify` stops training, unless it is given a number of frames.
_MASTERED: Limits = {"success": 0.9}


def run(
    env: str | Factory,
    *,
    out: Location | None = None,
    db: str | None = None,
    cells: str | Callable[..., Any] | None = None,
    selector: str | Callable[..., Any] | None = None,
    explorer: str | Callable[..., Any] | None = None,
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
    `db` is the URL of a PostgreSQL database to keep the run in, and `ray` the HOST:PORT of a cluster to explore on.
    """
    size, limits = worker_count(None if ray else workers), parse_limits(frames, time, until, GOALS["explore"])
    values = gather(config, settings) | _keywords(cells=cells, selector=selector, explorer=explorer, seed=seed)
    training_limits = parse_limits(robustify_frames, None) or (_MASTERED if robustify else {})
    if training_limits and not limits:
        raise GoExploreError("Training starts when exploring ends, so give --frames, --time or --until.")
    recipe, chosen, plan = plan_run(env, values, training_limits, device)
    directory = new_folder(recipe.short_name) if out is None else Path(out)
    server = reach_server(db)
    with joining(ray, workers) as cluster:
        exploring.create(directory, server, recipe, chosen, limits, plan)
        carry_on(directory, {}, size, device, progress, cluster)
    return directory


def robustify(
    *sources: Location,
    out: Location | None = None,
    db: str | None = None,
    best: str = "auto",
    agent: str | None = None,
    obs: str | None = None,
    seed: int | None = None,
    trust: bool = False,
    frames: int | str | None = None,
    time: float | str | None = None,
    until: Until = None,
    workers: int | None = None,
    device: str | None = None,
    config: Location | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: bool = False,
) -> Path:
    """Train a policy from runs or demonstration files (Phase 2), and return the job's folder."""
    size, limits = worker_count(workers), parse_limits(frames, time, until, GOALS["robustify"])
    in_file, given = gather(config), gather(None, settings) | _keywords(agent=agent, obs=obs, seed=seed)
    # One file may serve both phases.
    unprefixed, prefixed = split_off(PHASE_2, split_off(EXPLORERS_AGENT, split_off("env", in_file)[0])[0])
    others = ExploreSettings.model_fields.keys() - {"seed", "method", "worker_timeout"}
    values = {name: value for name, value in unprefixed.items() if name not in others} | prefixed
    values |= _unprefixed(given)
    RobustifySettings.parse(values)
    if not sources:
        raise GoExploreError("Give at least one run or demonstration file.")
    found = [trajectory_in(Path(source), best, trust=trust) for source in sources]
    directory = new_folder(f"{found[0].recipe.short_name}-policy") if out is None else Path(out)
    refuse_existing(directory)

    from robustify import job as training  # imports torch

    chosen = settle_agent(found[0].recipe, RobustifySettings, values, device)
    with Progress(progress) as observer:
        training.create(directory, reach_server(db), found, chosen, limits, size, observer)
    carry_on(directory, {}, size, device, progress)
    return directory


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
    size, limits = worker_count(workers), parse_limits(frames, time, until, GOALS["train"])
    values = _unprefixed(gather(config, settings)) | _keywords(agent=agent, obs=obs, seed=seed)

    from goexplore.api.evaluate import load_policy  # these import torch
    from goexplore.training import job as training
    from goexplore.training.hardware import find_device

    spec, chosen = training.resolve(env, values)
    find_device(device)
    directory = new_folder(f"{Recipe(id=spec.env).short_name}-{chosen.agent}") if out is None else Path(out)
    training.create(
        directory, reach_server(db), spec, chosen, limits, None if start_from is None else load_policy(start_from)
    )
    carry_on(directory, {}, size, device, progress)
    return directory


def resume(
    directory: Location,
    *,
    frames: int | str | None = None,
    time: float | str | None = None,
    until: Until = None,
    workers: int | None = None,
    ray: str | None = None,
    device: str | None = None,
    trust: bool = False,
    progress: bool = False,
) -> Path:
    """Continue a job. Once a run's Phase 2 has begun, that is the job, and new limits apply to it."""
    directory = Path(directory)
    current = phase_2_of(directory) or directory
    with open_reader(current) as reader:
        job = reader.job
    _check_code(job, trust)
    size, limits = worker_count(None if ray else workers), parse_limits(frames, time, until, GOALS[job.kind])
    with joining(ray if job.kind == "explore" else None, workers) as cluster:
        carry_on(current, limits, size, device, progress, cluster)
    return directory


def _check_code(job: Job, trust: bool) -> None:
    """Refuse a job if it, its explorer or its planned Phase 2 names code that is not trusted or not at hand."""
    tables = [job.settings, job.settings.get(PHASE_2, {}).get("settings", {})]
    if job.kind == "explore":
        tables.append(job.settings.get(EXPLORERS_AGENT, {}))
    code = [table.get(name, "") for table in tables for name in ("cells", "selector", "explorer", "bonus")]
    registry.require_trust(code, trust)
    recipe_of(job, trust)
    for name in code:
        if name.startswith(registry.IN_MEMORY):
            registry.load_reference(name)


def _keywords(**given: Any) -> dict[str, Any]:
    """Those that were given, as settings. A function goes by a name that the workers know."""
    return gather(
        None,
        {name: registry.share(each) if callable(each) else each for name, each in given.items() if each is not None},
    )


def _unprefixed(values: Mapping[str, Any]) -> dict[str, Any]:
    """A command that trains one agent takes its settings with or without the prefix of their table."""
    return {name.removeprefix(f"{PHASE_2}.").removeprefix(f"{EXPLORERS_AGENT}."): values[name] for name in values}
