"""What every job does, and the one loop that runs it until a limit is reached."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from typing import Any, NamedTuple, Protocol

from sqlalchemy import Connection

from archive.postgres.address import Address
from archive.reader import read_job
from archive.writer import Writer, create_job, update_job
from goexplore import watchdog
from goexplore.errors import describe_users_error
from goexplore.limits import Allowance, Limits, Standing, extend, reached
from goexplore.workers.pool import TaskError, local_workers

Warn = Callable[[str], None]


class Observer(Protocol):
    def say(self, message: str) -> None: ...

    def warn(self, message: str) -> None: ...

    def update(self, standing: Standing, limits: Limits, details: Sequence[str] = ()) -> None: ...

    def count(self, done: int, total: int | None, unit: str) -> None: ...


RUN_OUT = "states"  # This ends a job in the place of a limit.


class Status(NamedTuple):
    values: Standing
    unsettled: Sequence[str] = ()  # those that cannot end the job yet, such as the mean of too few episodes
    details: Sequence[str] = ()  # for a terminal


class Job(Protocol):
    """It is made from a `Context`, and goes on from what is stored there. So starting and resuming are one path."""

    save_period: float = 2  # seconds

    def advance(self) -> None:
        """Do a little more: a batch of rollouts, or one update."""

    def status(self) -> Status: ...

    def save(self) -> None: ...

    def has_run_out(self) -> bool:
        """Whether more work would find nothing new."""
        return False

    def closing_seconds(self) -> float:
        """How long `finish` is expected to take, if it cannot be cut short. The job stops that much earlier."""
        return 0

    def finish(self) -> None:
        """A limit has been reached."""
        return


class Context(ExitStack):
    """A stored job that is open for writing. Whatever the job enters here, such as its workers, ends with it."""

    def __init__(self, writer: Writer, workers: int, device: str | None, observer: Observer, given: Limits) -> None:
        super().__init__()
        self.writer = writer
        self.workers = workers
        self.device = device
        self.observer = observer
        self.given = given  # the new limits of this start
        self.start_workers = local_workers(workers)
        self.record = writer.transact(read_job)
        self.limits: Limits = self.record.limits
        self._earlier_seconds = self.record.seconds
        self._origin = time.monotonic() - self.record.seconds

    @property
    def directory(self) -> Path:
        return self.writer.folder.path

    @property
    def seconds(self) -> float:
        """The job's running time, over all of its starts."""
        return time.monotonic() - self._origin

    def allowance(self, frames: int, overrun: float) -> Allowance:
        """What is left to a job that has used these frames, if it may pass its limits by the share `overrun`.

        A time counts from this start, as that is how `resume` is given one.
        """
        seconds = self.limits.get("seconds", math.inf)
        last_moment = self._earlier_seconds + (1 + overrun) * (seconds - self._earlier_seconds)
        most_frames = (1 + overrun) * self.limits.get("frames", math.inf)
        return Allowance(most_frames - frames, time.time() + last_moment - self.seconds)

    def commit(
        self, store: Callable[[Connection], None] | None = None, counters: dict[str, Any] | None = None, **columns: Any
    ) -> None:
        """In one transaction: what `store` writes, these counters and columns, the limits and the running time."""
        columns |= {"limits": self.limits, "seconds": self.seconds}
        if counters:
            columns["counters"] = self.record.counters | counters

        def work(connection: Connection) -> None:
            if store:
                store(connection)
            update_job(connection, **columns)

        self.writer.transact(work)
        self.record = self.record._replace(**columns)


def run(job: Job, context: Context, after_save: Callable[[], None] = lambda: None) -> str:
    """Returns the limit that was reached. Ctrl-C or SIGTERM saves the job, and then raises KeyboardInterrupt."""
    # The start-up's time is left out here, so that a new limit on time allows some work however slow that was.
    standing = _show(job, context, context.record.seconds)
    context.limits = extend(context.limits, context.given, standing)
    with _deferred_interrupt() as interrupt:
        watchdog.stop_when(interrupt.is_set, lambda: context.seconds >= context.limits.get("seconds", math.inf))
        job.save()
        try:
            limit = _advance(job, context, standing, interrupt, after_save)
            watchdog.stop_when(interrupt.is_set)  # Finishing may take the job past its time.
            if not interrupt.is_set():
                job.finish()
        except watchdog.Hang as hang:
            job.save()
            raise watchdog.Hang(f"{hang} The job is saved.") from None
        except (Exception, SystemExit) as error:
            if isinstance(error, TaskError) or describe_users_error(error):  # What was done before these is sound.
                job.save()
            raise
        job.save()
    return limit


def _advance(
    job: Job, context: Context, standing: Standing, interrupt: threading.Event, after_save: Callable[[], None]
) -> str:
    """Until an interrupt or a limit, which it returns."""
    saved_at = context.seconds
    try:
        while not interrupt.is_set():
            if met := reached(context.limits, standing):
                return met[0]
            if job.has_run_out():
                return RUN_OUT
            job.advance()
            standing = {**_show(job, context, context.seconds), "seconds": context.seconds + job.closing_seconds()}
            if context.seconds - saved_at >= job.save_period:
                job.save()
                after_save()
                saved_at = context.seconds
    except watchdog.Hang as hang:
        if not watchdog.should_stop():
            raise
        context.observer.say(f"{hang} The job ends without that last part.")
    return "seconds"


def _show(job: Job, context: Context, seconds: float) -> Standing:
    """Returns the values that can end the job."""
    values, unsettled, details = job.status()
    standing = {**values, "seconds": seconds}
    context.observer.update(standing, context.limits, details)
    return standing | dict.fromkeys(unsettled)


@contextmanager
def _deferred_interrupt() -> Iterator[threading.Event]:
    """Ctrl-C or SIGTERM sets the event, so that the job can save. A second one stops it at once."""
    asked = threading.Event()

    def note(*_: object) -> None:
        if asked.is_set():
            raise KeyboardInterrupt
        asked.set()

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield asked
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if asked.is_set():
        raise KeyboardInterrupt


class NewJob(NamedTuple):
    """What a job of any kind is created with."""

    directory: Path
    server: Address | None  # Without one, its database is in its folder.
    limits: Limits
    observer: Observer

    def store(
        self, kind: str, env: str, settings: dict[str, Any], counters: dict[str, Any], *packages: str
    ) -> AbstractContextManager[Connection]:
        """With whatever the caller adds. The versions of `packages` are noted beside the usual ones."""
        columns = {"kind": kind, "env": env, "settings": settings, "limits": self.limits, "counters": counters}
        return create_job(self.directory, self.server, versions=versions(*packages), **columns)


def versions(*others: str) -> dict[str, str]:
    packages = ("goexplore", "ale-py", "gymnasium", "numpy", *others)
    return {"python": python_version()} | {package: version(package) for package in packages}
