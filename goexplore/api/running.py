"""Starting and continuing jobs of both phases."""

import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from archive.errors import GoExploreError
from archive.reader import open_reader
from archive.writer import open_writer, refuse_existing
from goexplore import names
from goexplore.api.folders import PHASE_2, Location, new_folder, phase_2_of
from goexplore.api.sources import trajectory_in
from goexplore.envs.games import env_id, find_game
from goexplore.limits import EXPLORING_GOALS, TRAINING_GOALS, Limits, Until, parse_limits
from goexplore.search import job as exploring
from goexplore.settings import ExploreSettings, gather, split_phases
from goexplore.views.progress import Progress
from goexplore.workers.pool import worker_count
from robustify.settings import RobustifySettings

# Where `run --robustify` stops training, unless it is given a number of frames.
_MASTERED: Limits = {"success": 0.9}


def run(
    env: str,
    *,
    out: Location | None = None,
    frames: int | str | None = None,
    time: float | str | None = None,
    until: Until = None,
    workers: int | None = None,
    robustify: bool = False,
    robustify_frames: int | str | None = None,
    config: Location | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: bool = False,
) -> Path:
    """Explore a game, and return the run's folder. `settings` override those in the `config` file."""
    game, size = find_game(env), worker_count(workers)
    limits = parse_limits(frames, time, until, EXPLORING_GOALS)
    for_search, for_training = split_phases(gather(config, settings))
    chosen = exploring.resolve(ExploreSettings.parse(for_search), game)
    training = RobustifySettings.parse({"seed": chosen.seed, "method": chosen.method} | for_training)
    plan = {}
    if robustify or robustify_frames is not None:
        if not limits:
            raise GoExploreError("Training starts when exploring ends, so give --frames, --time or --until.")
        training_limits = parse_limits(robustify_frames, None) or _MASTERED
        plan = {PHASE_2: {"settings": training.model_dump(), "limits": training_limits}}
    directory = new_folder(game) if out is None else Path(out)
    exploring.create(directory, env_id(game), chosen, limits, plan)
    _carry_on(directory, {}, size, None, progress)
    return directory


def robustify(
    *sources: Location,
    out: Location | None = None,
    best: str = "auto",
    frames: int | str | None = None,
    time: float | str | None = None,
    until: Until = None,
    workers: int | None = None,
    device: str | None = None,
    config: Location | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: bool = False,
) -> Path:
    """Train a policy from runs or demonstration files, and return the job's folder."""
    size, limits = worker_count(workers), parse_limits(frames, time, until, TRAINING_GOALS)
    in_file, given = gather(config), gather(None, settings)
    # One file may serve both phases.
    unprefixed, prefixed = split_phases(in_file)
    others = ExploreSettings.model_fields.keys() - RobustifySettings.model_fields.keys()
    values = {name: value for name, value in unprefixed.items() if name not in others} | prefixed
    chosen = RobustifySettings.parse(values | {name.removeprefix("robustify."): given[name] for name in given})
    if not sources:
        raise GoExploreError("Give at least one run or demonstration file.")
    found = [trajectory_in(Path(source), best) for source in sources]
    directory = new_folder(f"{find_game(found[0].env)}-policy") if out is None else Path(out)
    refuse_existing(directory)

    from robustify import job as training  # imports torch

    training.find_device(device)
    with Progress(progress) as observer:
        training.create(directory, found, chosen, limits, size, observer)
    _carry_on(directory, {}, size, device, progress)
    return directory


def resume(
    directory: Location,
    *,
    frames: int | str | None = None,
    time: float | str | None = None,
    until: Until = None,
    workers: int | None = None,
    device: str | None = None,
    trust: bool = False,
    progress: bool = False,
) -> Path:
    """Continue a job. Once a run's Phase 2 has begun, that is the job, and new limits apply to it."""
    directory = Path(directory)
    current = phase_2_of(directory) or directory
    with open_reader(current) as reader:
        job = reader.job
    if job.kind == "explore":
        names.require_trust([job.settings[name] for name in ("cells", "selector", "explorer")], trust)
    limits = parse_limits(frames, time, until, EXPLORING_GOALS if job.kind == "explore" else TRAINING_GOALS)
    _carry_on(current, limits, worker_count(workers), device, progress)
    return directory


def _carry_on(directory: Path, given: Limits, workers: int, device: str | None, progress: bool) -> None:
    with open_reader(directory) as reader:
        job = reader.job
    with (
        Progress(progress) as observer,
        _saying_how_to_resume(directory, observer),
        open_writer(directory) as writer,
    ):
        if job.kind == "explore":
            observer.say(f"Exploring {job.env} in {directory}. Ctrl-C saves and stops.")
            met = exploring.carry_on(writer, given, workers, observer)
        else:
            from robustify import job as training

            observer.say(f"Training a policy for {job.env} in {directory}. Ctrl-C saves and stops.")
            met = training.carry_on(writer, given, workers, training.find_device(device), observer)
        limit = "time" if met[0] == "seconds" else met[0]
        observer.say(f"Reached the {limit} limit. To go further, give `goexplore resume` a new one.")

        if plan := job.settings.get(PHASE_2):
            from robustify import job as training

            settings = RobustifySettings.parse(plan["settings"])
            found = [trajectory_in(directory)]
            training.create(directory / PHASE_2, found, settings, plan["limits"], workers, observer)
    if plan:
        _carry_on(directory / PHASE_2, {}, workers, device, progress)


@contextmanager
def _saying_how_to_resume(directory: Path, observer: Progress) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        observer.say(f"To continue: goexplore resume {shlex.quote(str(directory))}")
        raise
