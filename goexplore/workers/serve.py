"""A worker process: it builds one object, then calls its methods as its parent asks, over standard streams."""

import os
import pickle
import queue
import sys
import threading
import traceback
from contextlib import suppress
from typing import IO, Any

from goexplore import registry
from goexplore.errors import GoExploreError, users_traceback


def _listen(stream: IO[bytes], inbox: queue.SimpleQueue[bytes]) -> None:
    try:
        while True:
            inbox.put(pickle.load(stream))
    finally:
        os._exit(0)  # the parent has gone, however it ended, and so must we, even in mid-task


def _cause(error: Exception) -> str:
    if isinstance(error, GoExploreError):
        return str(error)
    if frames := users_traceback(error):
        return f"your code raised an exception.\n{frames.rstrip()}"
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({frame.filename}, line {frame.lineno})"


def main() -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a print in a user's code must not land among the replies
    inbox: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests, inbox), daemon=True).start()

    known, recipe = pickle.loads(inbox.get())
    registry.adopt(*known)
    servant: Any = None
    with suppress(Exception):  # while the parent is still getting ready. A fault shows again at the first task.
        servant = pickle.loads(recipe)()
    reply: tuple[bool, bytes | str]
    while True:
        request = inbox.get()
        try:
            if servant is None:
                servant = pickle.loads(recipe)()
            method, arguments = pickle.loads(request)
            reply = True, pickle.dumps(getattr(servant, method)(*arguments))
        except Exception as error:
            reply = False, _cause(error)
        sys.stdout.flush()
        try:
            pickle.dump(reply, replies)
            replies.flush()
        except OSError:
            os._exit(0)


if __name__ == "__main__":
    main()
