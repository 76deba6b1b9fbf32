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
from collections.abc import Callable
from contextlib import suppress
from typing import IO, Any, NoReturn

from goexplore import registry, watchdog
from goexplore.errors import Cause, GoExploreError, describe_users_error

READY = "ready"  # a worker's first message, once it has started up
ALIVE = "alive"  # its environments have answered since it last said so
CLOSING_SECONDS = 2  # that a worker has for closing its environments

_BEAT_SECONDS = 0.1


def _listen(stream: IO[bytes], inbox: queue.SimpleQueue[bytes]) -> None:
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            inbox.put(pickle.load(stream))
    # The parent is done with us, or has gone, however it ended. So must we, even in mid-task.
    if sys.platform == "win32":
        _thread.interrupt_main()
        inbox.put(b"")
    else:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    time.sleep(CLOSING_SECONDS)
    _end()


def _beat(send: Callable[[object], None]) -> None:
    """Only answers count as life, so the beats stop when the main thread hangs, wherever it does."""
    answers = 0
    with suppress(OSError):  # the parent has gone
        while True:
            time.sleep(_BEAT_SECONDS)
            if watchdog.answers != answers:
                answers = watchdog.answers
                send(ALIVE)


def _end() -> NoReturn:
    """With whatever processes a user's code has started and left."""
    if sys.platform != "win32" and os.getpgrp() == os.getpid():
        os.killpg(0, signal.SIGKILL)
    os._exit(0)


def _cause(error: BaseException) -> str:
    if isinstance(error, GoExploreError):
        return str(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return describe_users_error(error) or f"{type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})"


def _serve(inbox: queue.SimpleQueue[bytes], send: Callable[[object], None]) -> NoReturn:
    known, env_spec = pickle.loads(inbox.get())
    registry.adopt(*known)
    servant: Any = None
    with suppress(Exception, SystemExit):  # while the parent is still getting ready. It shows again at the first task.
        servant = pickle.loads(env_spec)()
    reply: tuple[bool, bytes | str] | str = READY
    while True:
        sys.stdout.flush()
        send(reply)
        request = inbox.get()
        try:
            if servant is None:
                servant = pickle.loads(env_spec)()
            method, arguments = pickle.loads(request)
            reply = True, pickle.dumps(getattr(servant, method)(*arguments))
        except (Exception, SystemExit) as error:
            cause = Cause(_cause(error))
            cause.actions = vars(error).get("actions")
            cause.crash = vars(error).get("crash")
            reply = False, cause


def main() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a print in a user's code must not land among the replies
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job would ignore it
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    sending = threading.Lock()

    def send(message: object) -> None:
        with sending:
            pickle.dump(message, replies)
            replies.flush()

    try:
        threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()
        threading.Thread(target=_beat, args=(send,), daemon=True).start()
        _serve(inbox, send)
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
