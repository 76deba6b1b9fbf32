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
from functools import cache
from typing import Any, Protocol, Self

from goexplore import registry, watchdog
from goexplore.errors import GoExploreError
from goexplore.workers.serve import ALIVE, CLOSING_SECONDS, READY

MOST_WORKERS = 1024
ATTEMPTS = 3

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

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause
        self.actions = getattr(cause, "actions", None)
        self.crash = getattr(cause, "crash", None)

    def __str__(self) -> str:
        times = "" if self.crash else f" {ATTEMPTS} times"
        return f"A rollout failed{times}: {self.cause}\nWhat was saved can be resumed."


@dataclass(slots=True, eq=False)
class Task:
    request: bytes
    worker: int | None = None  # the number of the only one that may do it, as it keeps what earlier tasks left
    failures: int = 0
    done: bool = False
    result: bytes = pickle.dumps(None)  # it stays pickled until it is wanted, as a cluster's node only passes it on

    @classmethod
    def of(cls, method: str, arguments: tuple[object, ...], worker: int | None = None) -> Self:
        return cls(pickle.dumps((method, arguments)), worker)


class Workers(Protocol):
    """A pool, on this machine or on a cluster."""

    redone: int

    def submit(self, method: str, *arguments: object) -> Task: ...

    def result(self, task: Task) -> Any: ...


# From what each worker is to build, and the seconds for which one may be silent.
StartWorkers = Callable[[Callable[[], object], float], AbstractContextManager[Workers]]


class _Worker:
    """A process, with a thread for each pipe so that the pool never blocks on one that hangs."""

    def __init__(self, env_spec: bytes, on_reply: "Callable[[_Worker, Any], None]") -> None:
        self.tasks: deque[Task] = deque()  # until their replies have been looked at
        self.unanswered = 0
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
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._outbox.put(env_spec)
        threading.Thread(target=self._write, daemon=True).start()
        self._listener = threading.Thread(target=self._read, args=(on_reply,), daemon=True)
        self._listener.start()

    def give(self, task: Task) -> None:
        if not self.tasks:
            self.last_heard = max(self.last_heard, time.monotonic())
            self.busy_since = max(self.busy_since, time.monotonic())
        self.tasks.append(task)
        self.unanswered += 1
        self._outbox.put(task.request)

    def dismiss(self) -> None:
        """It closes its environments and ends."""
        self._outbox.put(None)

    def stop(self) -> None:
        self.dismiss()
        self._listener.join(CLOSING_SECONDS)
        if sys.platform != "win32":  # a worker that crashed may have left processes in its group
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.wait()

    def _write(self) -> None:
        assert self.process.stdin is not None
        with suppress(OSError), self.process.stdin as pipe:
            while (message := self._outbox.get()) is not None:
                pickle.dump(message, pipe)
                pipe.flush()

    def _read(self, on_reply: "Callable[[_Worker, Any], None]") -> None:
        assert self.process.stdout is not None
        with suppress(EOFError, OSError, pickle.UnpicklingError), self.process.stdout as pipe:
            while True:
                message = pickle.load(pipe)
                self._hear(message)
                if message != ALIVE:
                    on_reply(self, message)
        on_reply(self, None)

    def _hear(self, message: object) -> None:
        now = time.monotonic()
        if self.unanswered:
            self.longest_silence = max(self.longest_silence, now - self.last_heard)
        self.last_heard = now if message == READY else max(self.last_heard, now)  # until then it has its start-up time


class Pool:
    """Each worker calls `build` once, and tasks are calls of its result's methods."""

    def __init__(self, build: Callable[[], object], size: int, timeout: float) -> None:
        self.size = size
        self._env_spec = pickle.dumps((registry.for_workers(), pickle.dumps(build)))
        self._timeout = timeout
        self._replies: queue.SimpleQueue[tuple[_Worker, Any]] = queue.SimpleQueue()
        self._waiting: deque[Task] = deque()
        self._lock = threading.Lock()  # for handing out tasks
        self._workers = [_Worker(self._env_spec, self._on_reply) for _ in range(size)]
        self.redone, self._longest_task = 0, 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for worker in self._workers:
            worker.dismiss()
        for worker in self._workers:
            worker.stop()

    def submit(self, method: str, *arguments: object, worker: int | None = None) -> Task:
        task = Task.of(method, arguments, worker)
        self.assign(task)
        return task

    def result(self, task: Task) -> Any:
        return pickle.loads(self.pickled_result(task))

    def pickled_result(self, task: Task) -> bytes:
        while not task.done:
            watchdog.check_deadline()
            try:
                self._receive(*self._replies.get(timeout=_POLLING_SECONDS))
            except queue.Empty:
                self._replace_silent()
        return task.result

    def assign(self, task: Task, is_urgent: bool = False) -> None:
        with self._lock:
            if task.worker is None:
                self._waiting.insert(0 if is_urgent else len(self._waiting), task)
                self._hand_out(min(self._workers, key=lambda worker: worker.unanswered))
            else:
                self._workers[task.worker].give(task)

    def _hand_out(self, worker: _Worker) -> None:
        while self._waiting and worker.unanswered < _TASKS_IN_HAND and worker in self._workers:
            worker.give(self._waiting.popleft())

    def _on_reply(self, worker: _Worker, reply: tuple[bool, Any] | str | None) -> None:
        """In the worker's thread, as the caller's may be busy."""
        if reply is not None:
            with self._lock:
                worker.unanswered -= reply != READY
                self._hand_out(worker)
        self._replies.put((worker, reply))

    def _receive(self, worker: _Worker, reply: tuple[bool, Any] | str | None) -> None:
        if worker not in self._workers:
            return
        if reply is None:
            self._replace(worker, f"its worker ended with status {worker.process.wait()}")
            return
        duration = time.monotonic() - worker.busy_since
        worker.busy_since = time.monotonic()
        if isinstance(reply, str):  # it has started up
            return
        self._longest_task = max(self._longest_task, duration)
        task = worker.tasks.popleft()
        succeeded, content = reply
        if succeeded:
            task.done, task.result = True, content
        else:
            self._retry(task, content)

    def _replace_silent(self) -> None:
        for worker in [each for each in self._workers if each.tasks]:
            silence = time.monotonic() - worker.last_heard
            duration = time.monotonic() - worker.busy_since
            if silence > watchdog.grace(worker.longest_silence) and watchdog.should_stop():
                raise watchdog.Hang(f"A worker gave no answer for {silence:.0f} s.")
            if duration > watchdog.grace(self._longest_task) and watchdog.should_stop():
                raise watchdog.Hang(f"A worker has been at one task for {duration:.0f} s.")
            if silence > self._timeout:
                self._replace(worker, f"its worker gave no answer for {self._timeout:g} s (worker_timeout)")

    def _replace(self, worker: _Worker, cause: str) -> None:
        worker.stop()
        with self._lock:
            self._workers[self._workers.index(worker)] = _Worker(self._env_spec, self._on_reply)
        if worker.tasks:  # only the task in hand is to blame
            self._retry(worker.tasks.popleft(), cause)
        for task in worker.tasks:
            self.assign(task, is_urgent=True)

    def _retry(self, task: Task, cause: str) -> None:
        task.failures += 1
        # A crash that has been reproduced is certain, and another attempt with fresh episodes might hide it.
        if task.failures == ATTEMPTS or getattr(cause, "crash", None):
            raise TaskError(cause)
        self.redone += 1
        self.assign(task, is_urgent=True)


class InProcessPool(AbstractContextManager["InProcessPool"]):
    """No worker at all, so that a debugger reaches a user's code. A task is done when its result is wanted."""

    size, redone = 1, 0

    def __init__(self, build: Callable[[], object]) -> None:
        self._build = cache(build)

    def __exit__(self, *exception: object) -> None:
        self._build.cache_clear()

    def submit(self, method: str, *arguments: object, worker: int | None = None) -> Task:
        return Task.of(method, arguments)  # a copy, as the arguments may change while it waits

    def result(self, task: Task) -> Any:
        method, arguments = pickle.loads(task.request)
        return getattr(self._build(), method)(*arguments)


LocalPool = Pool | InProcessPool


def open_pool(build: Callable[[], object], size: int, timeout: float) -> AbstractContextManager[LocalPool]:
    return Pool(build, size, timeout) if size else InProcessPool(build)


def local_workers(count: int) -> StartWorkers:
    return lambda build, timeout: open_pool(build, count, timeout)
