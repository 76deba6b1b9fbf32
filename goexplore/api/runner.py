"""Running a stored job, whatever its kind, and then the job that it has planned.

Whatever needs torch or Ray is imported only when it is used.
"""

import shlex
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from archive.database import server_of
from archive.reader import Job, open_reader
from archive.writer import Writer, open_writer
from goexplore.agents.settings import AgentSettings
from goexplore.api.plans import EXPLORERS_AGENT
from goexplore.api.sources import PHASE_2, trajectory_in
from goexplore.envs.spec import Recipe
from goexplore.limits import Limits
from goexplore.search import job as exploring
from goexplore.views.progress import Progress
from goexplore.workers.pool import StartWorkers
from robustify.settings import RobustifySettings

if TYPE_CHECKING:
    from goexplore.workers.cluster.nodes import Cluster


def carry_on(
    directory: Path, given: Limits, workers: int, device: str | None, progress: bool, cluster: "Cluster | None" = None
) -> None:
    """Only exploring uses the cluster."""
    with open_reader(directory) as reader:
        job = reader.job
    with (
        Progress(progress) as observer,
        _saying_how_to_resume(directory, observer),
        open_writer(directory, observer.say) as writer,
    ):
        doing = "Exploring" if job.kind == "explore" else "Training a policy for"
        observer.say(f"{doing} {job.env} in {directory}. Ctrl-C saves and stops.")
        if job.kind == "explore":
            met = _explore(job, writer, given, _workers(job, workers, cluster, observer), device, observer)
        else:
            met = _train(job, writer, given, workers, device, observer)
        limit = "time" if met[0] == "seconds" else met[0]
        observer.say(f"Reached the {limit} limit. To go further, give `goexplore resume` a new one.")

        if plan := job.settings.get(PHASE_2):
            from robustify import job as training

            settings = RobustifySettings.parse(plan["settings"])
            found = [trajectory_in(directory, trust=True)]  # its code has just been run
            training.create(
                directory / PHASE_2, server_of(directory), found, settings, plan["limits"], workers, observer
            )
    if plan:
        carry_on(directory / PHASE_2, {}, workers, device, progress)


def _workers(job: Job, count: int, cluster: "Cluster | None", observer: Progress) -> StartWorkers:
    if cluster is None:
        return exploring.local_workers(count)

    from goexplore.api.cluster import workers_on

    return workers_on(cluster, job, observer.say)


def _explore(
    job: Job, writer: Writer, given: Limits, workers: StartWorkers, device: str | None, observer: Progress
) -> list[str]:
    if EXPLORERS_AGENT not in job.settings:
        return exploring.carry_on(writer, given, workers, observer, None)

    from goexplore.policies.policy import fit
    from goexplore.training.explorer import AgentLearner
    from goexplore.training.hardware import find_device, torch_threads

    spec, settings = fit(Recipe.of_job(job), AgentSettings, job.settings[EXPLORERS_AGENT], "explorer")
    frames = job.counters["frames"]
    with (
        closing(AgentLearner(writer.directory, spec, settings, frames, find_device(device))) as learner,
        torch_threads(1),
    ):
        return exploring.carry_on(writer, given, workers, observer, learner)


def _train(job: Job, writer: Writer, given: Limits, workers: int, device: str | None, observer: Progress) -> list[str]:
    from goexplore.training import job as alone
    from goexplore.training.hardware import find_device
    from robustify import job as backward

    go_on = alone.carry_on if job.kind == "train" else backward.carry_on
    return go_on(writer, given, workers, find_device(device), observer)


@contextmanager
def _saying_how_to_resume(directory: Path, observer: Progress) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        observer.say(f"To continue: goexplore resume {shlex.quote(str(directory))}")
        raise
