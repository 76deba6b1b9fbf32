"""The public function."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from archive.database import holds_job
from goexplore.api.folders import Location
from goexplore.api.scope import using_code
from goexplore.comparison import folder, table
from goexplore.comparison.definition import Entry, define
from goexplore.comparison.plan import JOBS, PlannedJob, check, needs_of, plan
from goexplore.comparison.results import sum_up
from goexplore.comparison.worker import Outcome, spread
from goexplore.errors import GoExploreError
from goexplore.jobs import versions
from goexplore.views.progress import Progress
from goexplore.views.tables import printable
from goexplore.workers.cluster.connection import joining
from goexplore.workers.pool import local_workers, worker_count


def compare(
    file: Location | None = None,
    *,
    environments: Sequence[Entry] = (),
    methods: Sequence[Entry] = (),
    seeds: int | str | Sequence[int] | None = None,
    frames: int | str | None = None,
    time: float | str | None = None,
    goal: float | str | None = None,
    evaluation_episodes: int | str | None = None,
    settings: Mapping[str, Any] | None = None,
    out: Location | None = None,
    workers: int | None = None,
    ray: str | None = None,
    device: str | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Run every method in every environment with every seed, and return what `results.json` holds, and `directory`.

    The arguments override the TOML `file`. Finished jobs are not run again. A job that fails has an `error`.
    `ray` is the HOST:PORT of a cluster whose nodes all see the folder.
    """
    given: dict[str, Any] = {"environments": environments, "methods": methods, "seeds": seeds}
    given |= {"frames": frames, "time": time, "goal": goal, "evaluation_episodes": evaluation_episodes}
    definition = define(file, {name: value for name, value in given.items() if value is not None}, settings or {})
    title = "Comparison" if file is None else Path(file).stem
    directory = Path("runs", title if file else "comparison") if out is None else Path(out)
    size = worker_count(workers)

    jobs = list(plan(definition, directory))
    distinct = {job.folder: job for job in jobs}
    outcomes = {path: outcome for path, job in distinct.items() if (outcome := folder.read_outcome(job))}
    # They go seed by seed, so that a mistake in any method shows early.
    waiting = sorted((job for path, job in distinct.items() if path not in outcomes), key=lambda job: job.seed)
    observer = Progress(progress)
    for job in {job.folder.parent: job for job in waiting if not holds_job(job.folder)}.values():
        check(job, device, observer)
    folder.check(directory)

    def record(job: PlannedJob, outcome: Outcome) -> None:
        if held.path != directory:
            raise GoExploreError(f"{directory} is now {held.path}. To go on, give that as --out.")
        outcomes[job.folder] = outcome
        if "error" in outcome:
            lines = f"Failed: {job.method} in {job.environment}, seed {job.seed}. {outcome['error']}".split("\n")
            observer.say("\n".join(map(printable, lines)))
        else:
            folder.write_outcome(job, outcome)

    with joining(ray, workers) as cluster, observer, folder.occupying(directory) as held, ExitStack() as stack:
        if others := len(set(directory.glob(f"{JOBS}/*/seed*")) - distinct.keys()):
            observer.say(f"Jobs in {directory} that are not part of this comparison are kept but left out: {others:,}.")
        if waiting:
            count = f"{len(waiting):,} of {len(distinct):,} jobs"
            observer.say(f"Running {count} in {directory}. After Ctrl-C, the same command resumes.")
        start_one = local_workers(1)
        if cluster:
            size = min(cluster.most_workers, max(cluster.cpus(), 1))
            # Jobs write their own folders, so a node must see the very same one. This new file shows whether it does.
            proof = Path(stack.enter_context(NamedTemporaryFile(dir=directory, prefix=".shared-")).name)
            with using_code(True):
                start_one = cluster.workers_for(*needs_of(waiting), 1, observer.say, proof, uses_gpu=device == "cuda")
        spread(
            waiting, size, start_one, device, record, lambda: observer.count(len(outcomes), len(distinct), "jobs done")
        )
        results: dict[str, Any] = {**sum_up(jobs, outcomes, directory), "versions": versions("torch")}
        for warning in table.version_warnings(results["jobs"]):
            observer.say(warning)
        folder.write_results(directory, results)
        table.write_report(directory / folder.PAGE, title, results)
        observer.say(f"The table and the curves are in {directory / folder.PAGE}.")
    return {"directory": str(directory)} | results
