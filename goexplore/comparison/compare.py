"""The public function."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from goexplore.api.folders import Location
from goexplore.comparison import folder, table
from goexplore.comparison.definition import Entry, define
from goexplore.comparison.plan import Job, Pairing, check, plan
from goexplore.comparison.results import sum_up
from goexplore.comparison.scheduler import spread
from goexplore.comparison.worker import Outcome
from goexplore.jobs import versions
from goexplore.views.progress import Progress
from goexplore.views.tables import printable
from goexplore.workers.cluster.connection import joining
from goexplore.workers.pool import local_workers, worker_count

if TYPE_CHECKING:
    from goexplore.workers.cluster.pool import Cluster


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
    directory = Path("runs", "comparison" if file is None else Path(file).stem) if out is None else Path(out)
    size, pairings = worker_count(workers), plan(definition, directory)
    warn = Progress(progress).warn
    for pairing in pairings:
        if not all(map(folder.read_outcome, pairing.jobs)):
            check(pairing, device, warn)
    with joining(ray, workers) as cluster, Progress(progress) as observer, folder.occupying(directory) as refuse_moved:
        if others := folder.count_others(directory, pairings):
            observer.say(f"Jobs in {directory} that are not part of this comparison are kept but left out: {others:,}.")
        results: dict[str, Any] = {
            **sum_up(pairings, _run(pairings, directory, size, cluster, device, observer, refuse_moved), directory),
            "definitions": list(map(_describe, pairings)),
            "versions": versions("torch"),
        }
        if warning := table.version_warning(results["jobs"]):
            observer.say(warning)
        folder.write_results(directory, results)
        table.write_report(directory / folder.PAGE, "Comparison" if file is None else Path(file).stem, results)
        observer.say(f"The table and the curves are in {directory / folder.PAGE}.")
    return {"directory": str(directory)} | results


def _run(
    pairings: Sequence[Pairing],
    directory: Path,
    workers: int,
    cluster: "Cluster | None",
    device: str | None,
    observer: Progress,
    refuse_moved: Callable[[], None],
) -> dict[Path, Outcome]:
    jobs: dict[Path, Job] = {job.folder: job for each in pairings for job in each.jobs}  # twins share theirs
    names = {job.folder: f"{each.method.name} in {each.environment.name}" for each in pairings for job in each.jobs}
    outcomes = {path: outcome for path, job in jobs.items() if (outcome := folder.read_outcome(job))}
    # Seed by seed, so that a mistake in any method shows early.
    waiting = sorted((job for path, job in jobs.items() if path not in outcomes), key=lambda job: job.seed)
    if waiting:
        observer.say(
            f"Running {len(waiting):,} of {len(jobs):,} jobs in {directory}. After Ctrl-C, the same command resumes."
        )
    with ExitStack() as stack:
        start_one = local_workers(1)
        if cluster:
            from goexplore.comparison.cluster import single_workers_on

            workers = min(cluster.most_workers, max(cluster.cpus(), 1))
            start_one = stack.enter_context(single_workers_on(cluster, waiting, directory, device, observer.say))
        finished = stack.enter_context(closing(spread(waiting, workers, start_one, device, observer, refuse_moved)))
        for job, outcome in finished:
            refuse_moved()
            outcomes[job.folder] = outcome
            if "error" in outcome:
                lines = f"Failed: {names[job.folder]}, seed {job.seed}. {outcome['error']}".split("\n")
                observer.say("\n".join(map(printable, lines)))
            else:
                folder.write_outcome(job, outcome)
    return outcomes


def _describe(pairing: Pairing) -> dict[str, Any]:
    names = {"environment": pairing.environment.name, "method": pairing.method.name}
    return names | pairing.work._asdict() | {"evaluation_episodes": pairing.jobs[0].evaluation_episodes}
