"""Local worker processes. One that dies or stays silent is replaced, and its tasks are done again.

A worker is heard whenever its environments answer, so a task may take any time.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import IO, Any

from goexplore import registry, watchdog
from goexplore.errors import Cause, GoExploreError
from goexplore.workers.serve import CLOSING_SECONDS, READY, Build, messages_from, perform, send

MOST_WORKERS = 1024
ATTEMPTS = 3

_NOTHING = pickle.dumps(None)  # the result of a task that its owner has given up and marked as done
_START_UP_SECONDS = 60
_POLLING_SECONDS = 0.1
# A worker gets its next task early, so that it never waits for the pipe. More would be held up by one long task.
_TASKS_IN_HAND = 2
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")


def worker_count(wanted: int | None) -> int:
    if wanted is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not 0 <= wanted <= MOST_WORKERS:
        raise GoExploreError(f"workers must be from 0 to {MOST_WORKERS}, not {wanted}.")
    return wanted


class TaskError(GoExploreError):
    """A task keeps failing. Whatever was done before it is sound, and can be saved."""

    def __init__(self, cause: Cause) -> None:
        super().__init__(cause)
        self.cause = cause
        self.actions = cause.actions
        self.crash = cause.crash

    def __str__(self) -> str:
        times = "" if self.crash else f" {ATTEMPTS} times"
        return f"A rollout failed{times}: {self.cause}\nWhat was saved can be resumed."


@dataclass(slots=True, eq=False)
class Task:
    request: bytes
    worker: int | None = None  # the number of the only one that may do it, as it keeps what earlier tasks left
    failures: int = 0
    done: bool = False
    # A result stays pickled until it is wanted, as a cluster's node only passes it on.
    outcome: bytes | Cause = _NOTHING


class Workers(AbstractContextManager["Workers"]):
    """A pool, here or on a cluster. Each worker builds one object, and tasks are calls of its methods."""

    size = 1
    redone = 0

    def submit(self, method: str, *arguments: object, worker: int | None = None) -> Task:
        task = Task(pickle.dumps((method, arguments)), worker)  # a copy, as the arguments may change while it waits
        self.assign(task)
        return task

    def result(self, task: Task) -> Any:
        outcome = self.wait_for(task)
        if isinstance(outcome, Cause):
            raise TaskError(outcome)
        return pickle.loads(outcome)

    def assign(self, task: Task) -> None:
        """A pool that can begin a task before its result is wanted takes it here."""

    def wait_for(self, task: Task) -> bytes | Cause:
        raise NotImplementedError


# From what each worker is to build, and the seconds for which one may be silent.
StartWorkers = Callable[[Build, float], Workers]


class _Process:
    """A worker, with a thread for each pipe so that the pool never blocks on one that hangs."""

    def __init__(self, setup: bytes, on_reply: "Callable[[_Process, bytes | Cause], None]") -> None:
        self.tasks: deque[Task] = deque()  # that it has not answered yet
        self.last_heard = self.busy_since = time.monotonic() + _START_UP_SECONDS
        self.longest_silence = 0.0  # in a task
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "goexplore.workers.serve"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # In a notebook, the entry "" stands for the working folder.
            env=os.environ | _ONE_THREAD | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            # In a group of its own, as Ctrl-C is for the parent to handle. Each system ignores the other's argument.
            process_group=0,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._on_reply = on_reply
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._outbox.put(setup)
        threading.Thread(target=self._write, args=[self.process.stdin], daemon=True).start()
        self.listener = threading.Thread(target=self._read, args=[self.process.stdout], daemon=True)
        self.listener.start()

    def give(self, task: Task) -> None:
        if not self.tasks:
            self.last_heard = self.busy_since = max(self.busy_since, time.monotonic())
        self.tasks.append(task)
        self._outbox.put(task.request)

    def dismiss(self) -> None:
        """It closes its environments and ends."""
        self._outbox.put(None)

    def stop(self) -> None:
        self.dismiss()
        self.listener.join(CLOSING_SECONDS)
        if sys.platform != "win32":  # a worker that crashed may have left processes in its group
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.wait()

    def _write(self, pipe: IO[bytes]) -> None:
        with suppress(OSError), pipe:
            for message in iter(self._outbox.get, None):
                send(pipe, message)

    def _read(self, pipe: IO[bytes]) -> None:
        for message in messages_from(pipe):
            now = time.monotonic()
            if message == READY:  # until now it had its start-up time
                self.last_heard = self.busy_since = now
            if self.tasks:
                self.longest_silence = max(self.longest_silence, now - self.last_heard)
            self.last_heard = max(self.last_heard, now)
            if isinstance(message, bytes | Cause):
                self._on_reply(self, message)


class Pool(Workers):
    """Replies are dealt with in the workers' threads, as the caller's may be busy."""

    def __init__(self, build: Build, size: int, timeout: float) -> None:
        self.size = size
        self._timeout = timeout
        self._longest_task = 0.0
        self._waiting: deque[Task] = deque()
        self._lock = threading.Condition()  # over all tasks. It is notified when one is done.
        self._start = partial(_Process, pickle.dumps((registry.for_workers(), pickle.dumps(build))), self._receive)
        self._workers = [self._start() for _ in range(size)]

    def __exit__(self, *exception: object) -> None:
        for worker in self._workers:
            worker.dismiss()
        for worker in self._workers:
            worker.stop()

    def assign(self, task: Task, is_urgent: bool = False) -> None:
        with self._lock:
            if task.worker is None:
                self._waiting.insert(0 if is_urgent else len(self._waiting), task)
                self._hand_out(min(self._workers, key=lambda worker: len(worker.tasks)))
            else:
                self._workers[task.worker].give(task)

    def wait_for(self, task: Task) -> bytes | Cause:
        while not task.done:
            watchdog.check_deadline()
            with self._lock:
                self._lock.wait_for(lambda: task.done, _POLLING_SECONDS)
            if not task.done:
                for worker in self._workers:
                    self._look_after(worker)
        return task.outcome

    def _hand_out(self, worker: _Process) -> None:
        while self._waiting and len(worker.tasks) < _TASKS_IN_HAND:
            worker.give(self._waiting.popleft())

    def _receive(self, worker: _Process, outcome: bytes | Cause) -> None:
        with self._lock:
            if worker in self._workers:
                now = time.monotonic()
                self._longest_task = max(self._longest_task, now - worker.busy_since)
                worker.busy_since = now
                self._settle(worker.tasks.popleft(), outcome)
                self._hand_out(worker)

    def _settle(self, task: Task, outcome: bytes | Cause) -> None:
        # A crash that has been reproduced is certain, and another attempt with fresh episodes might hide it.
        if isinstance(outcome, Cause) and not outcome.crash and task.failures + 1 < ATTEMPTS:
            task.failures += 1
            self.redone += 1
            self.assign(task, is_urgent=True)
        else:
            task.outcome = outcome
            task.done = True
            self._lock.notify_all()

    def _look_after(self, worker: _Process) -> None:
        silence = time.monotonic() - worker.last_heard
        duration = time.monotonic() - worker.busy_since
        if not worker.listener.is_alive():
            self._replace(worker, f"its worker ended with status {worker.process.wait()}")
        elif worker.tasks:
            if silence > watchdog.grace(worker.longest_silence) and watchdog.should_stop():
                raise watchdog.Hang(f"A worker gave no answer for {silence:.0f} s.")
            if duration > watchdog.grace(self._longest_task) and watchdog.should_stop():
                raise watchdog.Hang(f"A worker has been at one task for {duration:.0f} s.")
            if silence > self._timeout:
                self._replace(worker, f"its worker gave no answer for {self._timeout:g} s (worker_timeout)")

    def _replace(self, worker: _Process, why: str) -> None:
        worker.stop()
        with self._lock:
            self._workers[self._workers.index(worker)] = self._start()
            if worker.tasks:  # only the task in hand is to blame
                self._settle(worker.tasks.popleft(), Cause(why))
            for task in worker.tasks:
                self.assign(task, is_urgent=True)


class InProcessPool(Workers):
    """No worker at all, so that a debugger reaches a user's code. A task is done when its result is wanted."""

    def __init__(self, build: Build) -> None:
        self._build = cache(build)

    def __exit__(self, *exception: object) -> None:
        self._build.cache_clear()

    def result(self, task: Task) -> Any:
        return perform(self._build, task.request)


def open_pool(build: Build, size: int, timeout: float) -> Workers:
    return Pool(build, size, timeout) if size else InProcessPool(build)


def local_workers(count: int) -> StartWorkers:
    return lambda build, timeout: open_pool(build, count, timeout)
