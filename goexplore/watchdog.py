"""Telling a slow environment from a hung one, and ending a call into it that never returns.

Each simulator notes when a call into its environment has returned. Work is alive for as long as such answers come.
"""

import _thread
import math
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from goexplore.errors import CALLS_ENVIRONMENTS, module_of

_GRACE_SECONDS = 5.0

# A call that is stuck in C cannot be interrupted. A command then ends its process, which a library must not.
may_end_process = threading.Event()

_START_UP_SECONDS = 15  # that the checks may take, however short a limit on time is
_TICK_SECONDS = 0.25
_CALLERS = (*CALLS_ENVIRONMENTS, "goexplore.cells.base")
_SIGNAL = getattr(signal, "SIGUSR2", signal.SIGABRT)  # Windows has few

_reasons_to_stop: list[Callable[[], bool]] = []
answers = 0  # the calls into environments that have returned in this process


class _Deadline(threading.local):
    at = math.inf  # by time.monotonic


_deadline = _Deadline()


class Hang(BaseException):
    """It is no `Exception`, so that the code in which it is raised does not catch it."""


class TimeIsUp(BaseException):
    """It is raised only between two calls into an environment, or in a wait for a worker."""


def note_answer() -> None:
    global answers
    answers += 1
    check_deadline()


def check_deadline() -> None:
    if _deadline.at < math.inf and time.monotonic() >= _deadline.at:
        raise TimeIsUp


@contextmanager
def giving_up_after(seconds: float) -> Iterator[None]:
    """The block then ends with TimeIsUp, whether it plays an environment itself or waits for a worker that does."""
    before = _deadline.at
    _deadline.at = min(before, time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.at = before


def should_stop() -> bool:
    return any(reason() for reason in _reasons_to_stop[:])


def grace(longest: float) -> float:
    """The seconds that a call may take once the job is to stop, given those of the longest that has returned."""
    return _GRACE_SECONDS + 2 * longest


def stop_when(*reasons: Callable[[], bool]) -> None:
    """These take the place of any earlier ones."""
    if threading.current_thread() is threading.main_thread():
        _reasons_to_stop[:] = reasons


@contextmanager
def watching(timeout: float, time_limit: float, clean_up: Callable[[], None]) -> Iterator[None]:
    """Raises in a call that has taken `timeout` seconds, or the grace once there is a reason to stop.

    Until a job gives its own, that reason is the `time_limit`. Before it ends the process, it calls `clean_up`.
    """
    if threading.current_thread() is not threading.main_thread():  # no other can be interrupted
        yield
        return
    has_ended = threading.Event()
    causes: list[str] = []  # for the main thread to raise
    deadline = time.monotonic() + max(time_limit, _START_UP_SECONDS)

    def interrupt(*_: object) -> None:
        if causes:
            raise Hang(causes.pop())

    def watch() -> None:
        call = None
        since = longest = 0.0  # when that call was first seen, and the seconds of the longest that has returned
        is_interrupted = False
        while not has_ended.wait(_TICK_SECONDS):
            now = time.monotonic()
            current, place = _call_in_hand()
            if current is None or current != call:
                if call and not is_interrupted:
                    longest = max(longest, now - since)
                call = current
                since = now
                is_interrupted = False
            elif now - since >= (min(grace(longest), timeout) if should_stop() else timeout):
                limit = " (worker_timeout)" if now - since >= timeout else ""
                cause = f"The environment gave no answer for {now - since:.0f} s{limit}, at {place}."
                if is_interrupted and may_end_process.is_set():
                    _end_process(cause, clean_up)
                causes[:] = [cause]
                since = now
                is_interrupted = True
                _signal_main_thread()

    previous = signal.signal(_SIGNAL, interrupt)
    watcher = threading.Thread(target=watch, daemon=True)
    stop_when(lambda: time.monotonic() > deadline)
    watcher.start()
    try:
        yield
    finally:
        stop_when()
        has_ended.set()
        watcher.join()
        signal.signal(_SIGNAL, previous)


def _end_process(cause: str, clean_up: Callable[[], None]) -> None:
    print(f"Error: {cause} The job is as it was last saved.", file=sys.stderr, flush=True)
    cleaner = threading.Thread(target=clean_up)  # as it may hang too
    cleaner.start()
    cleaner.join(_GRACE_SECONDS)
    os._exit(1)


def _call_in_hand() -> tuple[tuple[int, int] | None, str]:
    """A name for the call into a user's code that is under way, if one is, and where that code has got to.

    No frame is kept, as it would keep its simulator alive.
    """
    frame = innermost = sys._current_frames().get(threading.main_thread().ident or 0)
    while frame and module_of(frame) not in _CALLERS:
        frame = frame.f_back
    place = f"{innermost.f_code.co_filename}, line {innermost.f_lineno}" if innermost else ""
    return (answers, id(frame)) if frame else None, place


def _signal_main_thread() -> None:
    if sys.platform == "win32":
        _thread.interrupt_main(_SIGNAL)
    else:
        signal.pthread_kill(threading.main_thread().ident or 0, _SIGNAL)  # which also ends a wait in the system
