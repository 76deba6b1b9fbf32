"""Jobs across the cores. Each goes to the first worker that is free, as one may take a hundred times another's time."""

import math
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

from archive.credentials import scrub
from goexplore.comparison.plan import PlannedJob
from goexplore.comparison.worker import Outcome, Runner
from goexplore.workers.pool import ATTEMPTS, StartWorkers, Task, TaskError


def spread(
    jobs: Sequence[PlannedJob],
    workers: int,
    start_one: StartWorkers,
    device: str | None,
    record: Callable[[PlannedJob, Outcome], None],
    show_progress: Callable[[], None],
) -> None:
    """An exception ends the workers, and their jobs stay as they were last saved.

    A pool hands out its tasks early, and so each worker is a pool of its own, with a thread that waits for it.
    """
    if not workers:
        for job in jobs:
            record(job, Runner(device, workers=0).do(job))
            show_progress()
        return
    waiting = deque(jobs)
    tasks: list[Task] = []
    lock = threading.Lock()

    def keep_busy() -> None:
        with start_one(partial(Runner, device), math.inf) as pool:
            while True:
                with lock:
                    if not waiting:
                        return
                    job = waiting.popleft()
                    task = pool.submit("do", job)
                    tasks.append(task)
                try:
                    outcome = pool.result(task)
                except TaskError as error:
                    outcome = {"error": f"It was tried {ATTEMPTS} times: {scrub(str(error.cause))}"}
                if outcome:  # A task that was given up has none.
                    with lock:
                        record(job, outcome)

    with ThreadPoolExecutor(workers) as threads:
        try:
            busy = {threads.submit(keep_busy) for _ in jobs[:workers]}
            while busy:
                ended, busy = wait(busy, timeout=0.5)
                for thread in ended:
                    thread.result()  # This raises whatever the thread did.
                show_progress()
        finally:
            with lock:
                waiting.clear()
                for task in tasks:
                    task.done = True  # This ends the wait for it.
