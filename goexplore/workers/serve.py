"""A worker process: it builds one object, then calls its methods as its parent asks, over standard streams."""

import _thread
import os
import pickle
import queue
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import IO, Any, NoReturn

from goexplore import registry, watchdog
from goexplore.errors import Cause, GoExploreError, describe_users_error

# A worker's messages are these two, and for each request its pickled result or a `Cause`.
READY = "ready"  # it has started up
ALIVE = "alive"  # its environments have answered since it last said so

CLOSING_SECONDS = 2  # that a worker has for closing its environments
_BEAT_SECONDS = 0.1

Build = Callable[[], object]


def send(pipe: IO[bytes], message: object) -> None:
    pipe.write(pickle.dumps(message))  # in one call, so that two threads' messages cannot mingle
    pipe.flush()


def messages_from(pipe: IO[bytes]) -> Iterator[Any]:
    """Until the other end closes."""
    with suppress(EOFError, OSError, pickle.UnpicklingError), pipe:
        while True:
            yield pickle.load(pipe)


def perform(build: Build, request: bytes) -> Any:
    servant = build()  # first, as it may make the request's classes importable
    method, arguments = pickle.loads(request)
    return getattr(servant, method)(*arguments)


def _listen(requests: IO[bytes], inbox: queue.SimpleQueue[bytes]) -> None:
    for request in messages_from(requests):
        inbox.put(request)
    # The parent is done with us, or has gone, however it ended. So must we, even in mid-task.
    if sys.platform == "win32":
        _thread.interrupt_main()
        inbox.put(b"")
    else:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    time.sleep(CLOSING_SECONDS)
    _end()


def _beat(replies: IO[bytes]) -> None:
    """Only answers count as life, so the beats stop when the main thread hangs, wherever it does."""
    answers = 0
    with suppress(OSError):  # the parent has gone
        while True:
            time.sleep(_BEAT_SECONDS)
            if watchdog.answers != answers:
                answers = watchdog.answers
                send(replies, ALIVE)


def _end() -> NoReturn:
    """With whatever processes a user's code has started and left."""
    if sys.platform != "win32" and os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)
    os._exit(0)


def _cause(error: BaseException) -> Cause:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    described = error if isinstance(error, GoExploreError) else describe_users_error(error)
    cause = Cause(described or f"{type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})")
    cause.actions = vars(error).get("actions")
    cause.crash = vars(error).get("crash")
    return cause


def _serve(inbox: queue.SimpleQueue[bytes], replies: IO[bytes]) -> NoReturn:
    known, pickled_build = pickle.loads(inbox.get())
    registry.adopt(*known)
    build = cache(lambda: pickle.loads(pickled_build)())
    with suppress(Exception, SystemExit):  # while the parent is still getting ready. It shows again at the first task.
        build()
    reply: object = READY
    while True:
        sys.stdout.flush()
        send(replies, reply)
        try:
            reply = pickle.dumps(perform(build, inbox.get()))
        except (Exception, SystemExit) as error:
            reply = _cause(error)


def main() -> None:
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a print in a user's code must not land among the replies
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job would ignore it
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    try:
        threading.Thread(target=_listen, args=[requests, inbox], daemon=True).start()
        threading.Thread(target=_beat, args=[replies], daemon=True).start()
        _serve(inbox, replies)
    finally:
        try:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            if instances := sys.modules.get("goexplore.envs.instance"):
                instances.close_all()
            sys.stdout.flush()
        finally:
            _end()


if __name__ == "__main__":
    main()
