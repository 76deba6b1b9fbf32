"""What the jobs of both phases share: stopping cleanly, pacing their saves, and saying how they are doing."""

import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from platform import python_version
from typing import Protocol

from goexplore.errors import users_traceback
from goexplore.limits import Limits, Standing
from goexplore.workers.pool import TaskError


class Observer(Protocol):
    def say(self, message: str) -> None: ...

    def update(self, standing: Standing, limits: Limits, details: Sequence[str] = ()) -> None: ...

    def count(self, done: int, total: int | None, unit: str) -> None: ...


class Clock:
    """A job's running time, over all of its starts."""

    def __init__(self, seconds_so_far: float) -> None:
        self._origin = time.monotonic() - seconds_so_far
        self._last_due = self.seconds

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._origin

    def is_due(self, period: float) -> bool:
        if self.seconds - self._last_due < period:
            return False
        self._last_due = self.seconds
        return True


@contextmanager
def deferred_interrupt() -> Iterator[threading.Event]:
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


@contextmanager
def saving_if_play_fails(save: Callable[[], None], with_own_code: bool = False) -> Iterator[None]:
    """A fault in a worker leaves what was done before it sound. So does one in a user's code, where that is said."""
    try:
        yield
    except Exception as error:
        if isinstance(error, TaskError) or (with_own_code and users_traceback(error)):
            save()
        raise


def versions(*others: str) -> dict[str, str]:
    packages = ("goexplore", "ale-py", "gymnasium", "numpy", *others)
    return {"python": python_version()} | {package: version(package) for package in packages}
