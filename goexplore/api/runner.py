"""The one way in which jobs start and go on: plan, store, open and run.

Whatever needs torch or Ray is imported only when it is used.
"""

import math
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from archive.database import reach_server, server_of
from archive.writer import open_writer, refuse_existing
from goexplore import jobs
from goexplore.api.advice import Adviser
from goexplore.api.folders import PHASE_2, Location, conceal_in_files, new_folder, phase_2_of
from goexplore.api.kinds import KINDS, kind_of, make_plan
from goexplore.api.plans import EXPLORERS_AGENT, EXPLORERS_POLICY, Request, Values
from goexplore.api.scope import watched
from goexplore.api.sources import trajectory_in
from goexplore.crashes import saving_crashes
from goexplore.envs.pace import gains_from_workers
from goexplore.envs.spec import EnvSpec
from goexplore.errors import Remark
from goexplore.limits import Limits
from goexplore.search.job import open_job
from goexplore.settings import ExploreSettings
from goexplore.views.progress import Progress
from goexplore.workers.cluster.connection import joining
from goexplore.workers.pool import worker_count
from robustify.settings import RobustifySettings

if TYPE_CHECKING:
    from goexplore.workers.cluster.pool import Cluster

# A planned Phase 2 that has no limit on frames gets one of these, as its share of successes may be out of reach.
_MOST_FRAMES = 20_000_000
_MOST_QUICK_FRAMES = 500_000  # where steps are quick, as they are outside Atari
_RUN_OUT = (
    "The search has run out of states: for a long while it has found no new cell, and no better result. If there "
    "is more to find, give --cells a finer function. To try for longer, give `goexplore resume` a new limit."
)


@dataclass
class JobRunner:
    """It has what one command may use to run jobs. Call it inside `using_code`."""

    workers: int | None
    device: str | None
    progress: bool
    ray: str | None = None
    _cluster: "Cluster | None" = None

    def __post_init__(self) -> None:
        worker_count(self.workers)

    def start(self, request: Request, out: Location | None, db: str | None) -> Path:
        """Returns the job's folder."""
        if out is not None:
            refuse_existing(Path(out))
        given = KINDS[request.kind].route(request.values)
        settings = given.agent | given.search
        with watched(self.workers, settings, request.limits), saving_crashes(None, Path(out or new_folder("crash"))):
            plan = make_plan(request._replace(device=self.device))
            if self.ray or db:  # Neither is contacted for an environment that cannot be made.
                plan.env_spec.check()
        directory = Path(out or new_folder(plan.env_spec.short_name + plan.suffix))
        new = jobs.NewJob(directory, reach_server(db), request.limits, request.observer)
        with self.joined(settings, request.limits):
            with request.observer:
                plan.create(new)
            return self.run(directory, {}, {})

    @contextmanager
    def joined(self, settings: Values, limits: Limits) -> Iterator[None]:
        """The block has the cluster, if there is one, and is watched for hangs. Check settings and trust first."""
        with joining(self.ray, self.workers) as self._cluster, watched(self.workers, settings, limits):
            yield

    def run(self, directory: Path, given: Limits, changes: Values) -> Path:
        """Run a stored job, and then the Phase 2 that it has planned. `changes` replace some of its settings.

        Returns the job's folder, which may have been renamed meanwhile.
        """
        workers = worker_count(None if self.ray else self.workers)
        with Progress(self.progress) as observer:
            try:
                with (
                    open_writer(directory, observer.say) as writer,
                    jobs.Context(writer, workers, self.device, observer, given) as context,
                ):
                    if changes:
                        context.commit(settings=context.record.settings | changes)
                    try:
                        self._run_to_limit(context, directory)
                    finally:
                        if context.directory != directory:
                            observer.say(f"{directory} is now {context.directory}, and the job has followed it.")
                            directory = context.directory
                    if PHASE_2 not in context.record.settings or phase_2_of(directory):
                        return directory
                    _create_phase_2(context)
            except KeyboardInterrupt:
                phase = " --phase explore" if phase_2_of(directory) else ""
                observer.say(f"To continue: goexplore resume {shlex.quote(str(directory))}{phase}")
                raise
        return self.run_phase_2(directory, {}, {})

    def run_phase_2(self, directory: Path, given: Limits, changes: Values) -> Path:
        """Returns the folder of its run, unless it has been moved out of that."""
        now = self.run(directory / PHASE_2, given, changes)
        return now.parent if now.name == PHASE_2 else now

    def _run_to_limit(self, context: jobs.Context, directory: Path) -> None:
        record = context.record
        env_spec = EnvSpec.of_job(record)
        kind = kind_of(record)
        conceal_in_files(directory)
        frames_left = (context.limits | context.given).get("frames", math.inf) - record.counters["frames"]
        if self.workers is None and not self._cluster and not gains_from_workers(env_spec, frames_left):
            context.workers = 0
        if self._cluster and record.kind == "explore":
            _use_cluster(self._cluster, context, env_spec)
        job = resolve_name(kind.opener)(context)
        doing = "Exploring" if record.kind == "explore" else "Training a policy for"
        context.observer.say(f"{doing} {record.env} in {directory}. Ctrl-C saves and stops.")
        adviser = Adviser(context)
        with saving_crashes(env_spec, directory):
            limit = jobs.run(job, context, adviser.look_if_due).replace("seconds", "time")
        if self.progress and limit in ("frames", "time"):
            adviser.look()
        if limit == jobs.RUN_OUT:
            context.observer.warn(Remark(_RUN_OUT))
        else:
            context.observer.say(f"Reached the {limit} limit. To go further, give `goexplore resume` a new one.")


def open_run(context: jobs.Context) -> jobs.Job:
    settings = context.record.settings
    if EXPLORERS_AGENT in settings:
        from goexplore.training.explorer import AgentLearner

        return open_job(context, partial(AgentLearner, context, settings[EXPLORERS_AGENT]))
    if EXPLORERS_POLICY in settings:
        from goexplore.training.explorer import TrainedExplorer

        return open_job(context, partial(TrainedExplorer, context))
    return open_job(context)


def _use_cluster(cluster: "Cluster", context: jobs.Context, env_spec: EnvSpec) -> None:
    settings = ExploreSettings.of_stored(context.record.settings)
    say = context.observer.say
    at_once = settings.batch_size * (settings.lag + 1)
    cpus = min(cluster.cpus(), cluster.most_workers)
    if at_once < 2 * cpus:
        say(
            f"This run has {at_once:,} rollouts under way at once, too few to keep {cpus:,} CPUs busy. "
            f"For that, start one with --set batch_size={4 * cpus}."
        )
    references = env_spec.id, settings.cells, settings.explorer
    context.start_workers = cluster.workers_for(references, [env_spec], min(cluster.most_workers, at_once), say)


def _create_phase_2(context: jobs.Context) -> None:
    from robustify.job import create

    directory = context.directory
    plan = context.record.settings[PHASE_2]
    demo = trajectory_in(directory)
    limits = {"frames": _MOST_QUICK_FRAMES if demo.env_spec.traits.has_quick_steps else _MOST_FRAMES} | plan["limits"]
    settings = RobustifySettings.of_stored(plan["settings"])
    new = jobs.NewJob(directory / PHASE_2, server_of(directory), limits, context.observer)
    create(new, [demo], settings, needs_success=False)
