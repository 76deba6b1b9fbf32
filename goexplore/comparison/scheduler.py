"""Jobs across the cores. Each goes to the first worker that is free, as one may take a hundred times another's time."""

import math
import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Sequence
from functools import partial

from archive.credentials import scrub
from goexplore.comparison.plan import Job
from goexplore.comparison.worker import Outcome, Runner
from goexplore.jobs import Observer
from goexplore.workers.pool import ATTEMPTS, StartWorkers, Task, TaskError, Workers


def spread(
    jobs: Sequence[Job],
    workers: int,
    start_one: StartWorkers,
    device: str | None,
    observer: Observer,
    before_each: Callable[[], None],
) -> Generator[tuple[Job, Outcome], None, None]:
    """Outcomes as they come. Closing it ends the workers, and their jobs stay as they were last saved."""
    if not workers:
        for done, job in enumerate(jobs, start=1):
            before_each()
            yield job, Runner(device, workers=0).do(job)
            observer.count(done, len(jobs), "jobs done")
        return
    crew = _Crew(jobs, start_one, device, before_each)
    threads = [threading.Thread(target=crew.keep_busy, daemon=True) for _ in range(min(workers, len(jobs)))]
    for thread in threads:
        thread.start()
    try:
        done = 0
        while done < len(jobs):
            try:
                finished = crew.finished.get(timeout=0.5)
            except queue.Empty:
                pass
            else:
                if isinstance(finished, Exception):
                    raise finished
                done += 1
                yield finished
            observer.count(done, len(jobs), "jobs done")
    finally:
        crew.dismiss()
        for thread in threads:
            thread.join()


class _Crew:
    """A pool deals out its tasks at once and gives up on all when one fails, so each worker is a pool of its own."""

    def __init__(
        self, jobs: Sequence[Job], start_one: StartWorkers, device: str | None, before_each: Callable[[], None]
    ) -> None:
        self.finished: queue.SimpleQueue[tuple[Job, Outcome] | Exception] = queue.SimpleQueue()
        self._waiting, self._start_one, self._device = deque(jobs), start_one, device
        self._before_each = before_each
        self._tasks: list[Task] = []
        self._lock = threading.Lock()

    def keep_busy(self) -> None:
        try:
            with self._start_one(partial(Runner, self._device), math.inf) as pool:
                while started := self._start_next(pool):
                    job, task = started
                    self.finished.put((job, _outcome(pool, task)))
        except Exception as error:
            self.finished.put(error)

    def dismiss(self) -> None:
        with self._lock:
            self._waiting.clear()
            for task in self._tasks:
                task.done = True  # which ends the wait for it

    def _start_next(self, pool: Workers) -> tuple[Job, Task] | None:
        with self._lock:
            if not self._waiting:
                return None
            self._before_each()
            job = self._waiting.popleft()
            self._tasks.append(pool.submit("do", job))
            return job, self._tasks[-1]


def _outcome(pool: Workers, task: Task) -> Outcome:
    try:
        return pool.result(task)  # type: ignore[no-any-return]
    except TaskError as error:
        return {"error": f"It was tried {ATTEMPTS} times: {scrub(error.cause)}"}
