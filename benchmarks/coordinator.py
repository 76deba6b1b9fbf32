"""A simulation: how many workers could one coordinator keep busy?

It records a stretch of a real run, pads the archive from before that stretch with cells that are never chosen, and
runs the stretch again with every result at hand. All times are processor times. With --db, the server must be on this
machine, as the writer waits while it works. With --ray, the cost of a message is measured too, and counted.
"""

import gc
import json
import pickle
import random
import tempfile
import time
from collections import defaultdict
from contextlib import nullcontext
from itertools import pairwise, product
from pathlib import Path
from typing import Any

import click
import psutil
from sqlalchemy import Connection, text

import goexplore
from archive.database import reach_server
from archive.persistence import load_archive, save_archive
from archive.reader import open_reader
from archive.trajectories import Segment, State
from archive.writer import Writer, create_job, open_writer
from benchmarks import results
from goexplore import jobs
from goexplore.cells.base import digest
from goexplore.search.job import ExploreJob
from goexplore.views.progress import Progress
from goexplore.workers.cluster.connection import joining
from goexplore.workers.pool import Task

SETTINGS = {"batch_size": 256}  # as for 64 workers
FIRST_FRAMES, LAST_FRAMES = 400_000, 1_400_000

_SIZES = 100_000, 1_000_000  # cells
_ROLLOUTS_A_MESSAGE = 4
_MESSAGES_A_BATCH, _BATCHES = 64, 20
_SAMPLED_EVERY = 50
_CELLS_A_REGION = 200


class Recorder:
    """Does each task in this process when its result is wanted."""

    def __init__(self) -> None:
        self.results: dict[bytes, bytes] = {}
        self.redone = 0

    def start(self, build: Any, timeout: float) -> Any:
        self._worker = build()
        return nullcontext(self)

    def submit(self, method: str, *arguments: object) -> Task:
        return Task.of(method, arguments)

    def result(self, task: Task) -> Any:
        method, arguments = pickle.loads(task.request)
        self.results[task.request] = pickle.dumps(getattr(self._worker, method)(*arguments))
        return pickle.loads(self.results[task.request])


class Replayer(Recorder):
    def start(self, build: Any, timeout: float) -> Any:
        self._build = build
        return nullcontext(self)

    def result(self, task: Task) -> Any:
        """Any request that differs from the recorded run's is a KeyError."""
        return pickle.loads(self.results[task.request])

    def seconds_a_rollout(self) -> float:
        """A worker's, from a sample. It is taken beside each replay, as a shared machine's speed drifts."""
        worker, frames = self._build(), 0
        began = time.process_time()
        for request in list(self.results)[::_SAMPLED_EVERY]:
            frames += worker.explore(*pickle.loads(request)[1]).frames
        return (time.process_time() - began) / frames * (LAST_FRAMES - FIRST_FRAMES) / len(self.results)


class Stopwatch(Progress):
    """Notes the time once the archive has been loaded, and after each batch."""

    def __init__(self, writer: Writer) -> None:
        super().__init__(shown=False)
        self._server = writer.transact(_server_process)
        self.times: list[float] = []

    def update(self, *_: Any) -> None:
        if not self.times:
            gc.collect()  # the first scan of what was loaded belongs to starting, and would swamp so short a stretch
        self.times.append(time.process_time() + (sum(self._server.cpu_times()[:2]) if self._server else 0))


def _server_process(connection: Connection) -> psutil.Process | None:
    is_local = connection.dialect.name == "sqlite"
    return None if is_local else psutil.Process(connection.scalar(text("SELECT pg_backend_pid()")))


def _explore(writer: Writer, workers: Recorder, observer: Progress) -> None:
    with jobs.Context(writer, 0, None, observer) as context:
        jobs.run(ExploreJob(context, {}, workers.start, None), context, {"frames": LAST_FRAMES})


def record(folder: Path) -> dict[bytes, bytes]:
    """Each request's result. It leaves the run from before the stretch in `base`."""
    if not (folder / "results.pickle").exists():
        base = goexplore.run("montezuma_revenge", out=folder / "base", frames=FIRST_FRAMES, settings=SETTINGS)
        recorder = Recorder()
        with open_writer(goexplore.copy(base, folder / "recorded"), print) as writer:
            _explore(writer, recorder, Progress(shown=False))
        (folder / "results.pickle").write_bytes(pickle.dumps(recorder.results))
    return pickle.loads((folder / "results.pickle").read_bytes())


def pad(base: Path, folder: Path, size: int, db: str | None) -> None:
    with open_reader(base) as reader:
        job, archive = reader.job, load_archive(reader.connection)
    rng, snapshots = random.Random(0), [cell.state.snapshot for cell in archive.cells.values()]
    archive.changes.cells.update(archive.cells.values())
    archive.changes.regions.update(archive.regions.values())
    for state in (*(cell.state for cell in archive.cells.values()), *archive.records.values()):
        _note_segments(archive.tree.added, state.segment)
    for rollout in archive.planned:
        _note_segments(archive.tree.added, rollout.start.segment)
    for number in range(size - len(archive.cells)):
        place = {"level": 0, "room": number // _CELLS_A_REGION, "x": number % 20, "y": number // 20 % 10}
        region, features = archive.region(f"level=0 room={place['room']}", -1), json.dumps(place)
        region.chosen, region.left, region.right = 10**9, 9, 10  # within the real edges, which it must not move
        state = State(Segment(number - size, None, 0, rng.randbytes(20).replace(b"\xff", b"\0")), 20, 0.0)
        state.snapshot = rng.choice(snapshots)
        archive.add_cell(digest(features.encode()), features, region, state)
    with create_job(folder, reach_server(db), **job._asdict()) as connection:
        save_archive(connection, archive)


def _note_segments(added: dict[int, Segment], segment: Segment | None) -> None:
    while segment is not None and segment.id not in added:
        added[segment.id], segment = segment, segment.parent


def replay(folder: Path, recorded: dict[bytes, bytes]) -> tuple[list[float], float]:
    """The coordinator's seconds for each batch and for the last commit, and a worker's for one rollout."""
    replayer = Replayer()
    replayer.results = recorded
    with open_writer(folder, print) as writer:
        stopwatch = Stopwatch(writer)
        _explore(writer, replayer, stopwatch)
        stopwatch.update()
    return [end - start for start, end in pairwise(stopwatch.times)], replayer.seconds_a_rollout()


def seconds_a_message(address: str, recorded: dict[bytes, bytes]) -> float:
    """What a call to a worker and its answer cost the coordinator, when both are of their true size."""
    with joining(address, 1) as cluster:
        from goexplore.workers.cluster import host, pool
        from goexplore.workers.cluster.parcel import pack

        request, result = (sorted(each, key=len)[len(each) // 2] for each in (recorded, recorded.values()))
        parcel = pack({request: result}.copy, ())
        with pool.ClusterPool(cluster, host.Needs.here([]), parcel, 1, 60, print) as workers:
            workers.result(first := workers.submit("get", request))
            began = time.process_time()
            for _ in range(_BATCHES):
                for _ in range(_MESSAGES_A_BATCH):
                    hand = [workers.submit("get", request) for _ in range(_ROLLOUTS_A_MESSAGE)]
                    workers.result(first)  # which sends them
                time.sleep(0.5)  # a coordinator that is the limit finds its replies waiting
                workers.result(hand[-1])
            return (time.process_time() - began) / _BATCHES / _MESSAGES_A_BATCH


def measure(recording: Path, size: int, db: str | None, ray: str | None) -> dict[str, Any]:
    recorded = record(recording)
    with tempfile.TemporaryDirectory() as folder:
        pad(recording / "base", Path(folder), size, db)
        batches, work = replay(Path(folder), recorded)
    sending = seconds_a_message(ray, recorded) / _ROLLOUTS_A_MESSAGE if ray else 0
    cost = sum(batches) / len(recorded)
    return {
        "worker_microseconds": round(work * 1e6),
        "coordinator_microseconds": round(cost * 1e6),
        "ray_microseconds": round(sending * 1e6),
        "workers": int(work / (cost + sending)),
        "longest_batch_seconds": round(max(batches), 2),
    }


@click.command(help=__doc__)
@click.option("--db", metavar="URL", help="Also measure this PostgreSQL database. It keeps the schemas.")
@click.option("--ray", metavar="ADDRESS")
@click.option("--rounds", default=3, show_default=True, help="Each replay lasts about a second, so one alone is noisy.")
@click.option("--recording", type=click.Path(path_type=Path), help="Keep the recording in this folder, or reuse it.")
def main(db: str | None, ray: str | None, rounds: int, recording: Path | None) -> None:
    databases = {"sqlite": None, **({"postgres": db} if db else {})}
    measured: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as folder:
        recording = recording or Path(folder)
        recorded = record(recording)
        for _, size, name in product(range(rounds), _SIZES, databases):
            figures = measure(recording, size, databases[name], ray)
            click.echo(f"{name}-{size}: {figures}")
            for figure, value in figures.items():
                measured[f"{name}-{size}"][figure].append(value)
    size_of_result = sum(map(len, recorded.values())) // len(recorded)
    results.save("coordinator", {"rollouts": len(recorded), "bytes_a_result": size_of_result, **measured})


if __name__ == "__main__":
    main()
