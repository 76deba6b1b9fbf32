"""Running a stored job, whatever its kind, and then the job that it has planned.

Whatever needs torch or Ray is imported only when it is used.
"""

import shlex
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from archive.database import server_of
from archive.writer import open_writer
from goexplore import jobs
from goexplore.api.concealing import conceal_in_files
from goexplore.api.folders import PHASE_2, phase_2_of
from goexplore.api.plans import EXPLORERS_AGENT, EXPLORERS_POLICY
from goexplore.api.sources import trajectory_in
from goexplore.crashes import saving_crashes
from goexplore.envs import is_atari
from goexplore.envs.spec import EnvSpec
from goexplore.limits import Limits
from goexplore.search.explorers import ExplorerLearner
from goexplore.search.job import ExploreJob
from goexplore.views.progress import Progress
from goexplore.workers.pool import local_workers, worker_count
from robustify.settings import RobustifySettings

if TYPE_CHECKING:
    from goexplore.workers.cluster.pool import Cluster

# A planned Phase 2 that has no limit on frames gets this one, as its share of successes may be out of reach.
_MOST_FRAMES_IN_ATARI, _MOST_FRAMES_ELSEWHERE = 20_000_000, 500_000


def run_stored(
    directory: Path,
    given: Limits,
    workers: int | None,
    device: str | None,
    progress: bool,
    cluster: "Cluster | None" = None,
    changes: Mapping[str, Any] | None = None,
) -> Path:
    """Returns the job's folder, which may have been renamed meanwhile.

    Only exploring uses the cluster. `changes` are settings that take the place of the stored ones.
    """
    with Progress(progress) as observer:
        try:
            with (
                open_writer(directory, observer.say) as writer,
                jobs.Context(writer, worker_count(workers), device, observer, given) as context,
            ):
                if changes:
                    context.commit(settings={**context.record.settings, **changes})
                conceal_in_files(context.directory)
                record = context.record
                if (
                    workers is None
                    and (record.kind == "train" or record.returns_by_policy)
                    and not is_atari(record.env)
                ):
                    context.workers = 0  # a small task's steps cost less than sending them between processes
                job = _open(context, given, cluster)
                doing = "Exploring" if record.kind == "explore" else "Training a policy for"
                observer.say(f"{doing} {record.env} in {directory}. Ctrl-C saves and stops.")
                try:
                    with saving_crashes(EnvSpec.of_job(record), directory):
                        met = jobs.run(job, context, given)
                finally:
                    if context.directory != directory:
                        observer.say(f"{directory} is now {context.directory}, and the job has followed it.")
                        directory = context.directory
                limit = "time" if met[0] == "seconds" else met[0]
                observer.say(f"Reached the {limit} limit. To go further, give `goexplore resume` a new one.")
                has_more = PHASE_2 in record.settings and not phase_2_of(directory)
                if has_more:
                    _create_phase_2(context)
        except KeyboardInterrupt:
            phase = " --phase explore" if phase_2_of(directory) else ""
            observer.say(f"To continue: goexplore resume {shlex.quote(str(directory))}{phase}")
            raise
    if has_more and (now := run_stored(directory / PHASE_2, {}, workers, device, progress)).name == PHASE_2:
        return now.parent
    return directory


def _open(context: jobs.Context, given: Limits, cluster: "Cluster | None") -> jobs.Job:
    record = context.record
    if record.kind == "train":
        from goexplore.training.job import TrainJob

        return TrainJob(context)
    if record.kind == "robustify":
        from robustify.job import RobustifyJob

        return RobustifyJob(context)
    if record.kind == "solve":
        from robustify.solving.job import SolveJob

        return SolveJob(context)
    if record.returns_by_policy:
        from goexplore.training.returning.job import ReturnJob

        return ReturnJob(context, given)

    start_workers = local_workers(context.workers)
    make_learner: Callable[[], ExplorerLearner] | None = None
    if cluster:
        from goexplore.api.cluster import workers_on

        start_workers = workers_on(cluster, record, context.observer.say)
    if EXPLORERS_AGENT in record.settings:
        from goexplore.training.explorer import AgentLearner

        make_learner = partial(AgentLearner, context, record.settings[EXPLORERS_AGENT])
    elif EXPLORERS_POLICY in record.settings:
        from goexplore.training.explorer import TrainedExplorer

        make_learner = partial(TrainedExplorer, context)
    return ExploreJob(context, given, start_workers, make_learner)


def _create_phase_2(context: jobs.Context) -> None:
    from robustify.job import create

    directory, plan, in_atari = context.directory, context.record.settings[PHASE_2], is_atari(context.record.env)
    limits = {"frames": _MOST_FRAMES_IN_ATARI if in_atari else _MOST_FRAMES_ELSEWHERE} | plan["limits"]
    settings = RobustifySettings.of_stored(RobustifySettings.in_effect(plan["settings"], in_atari))
    demos, warn = [trajectory_in(directory)], context.observer.warn
    create(directory / PHASE_2, server_of(directory), demos, settings, limits, warn, needs_success=False)
