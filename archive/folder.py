"""A folder that one process holds for writing: its lock, and where it is now if someone has renamed it."""

import errno
import os
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from archive.layout import HOST_NAME, LOCK_NAME
from goexplore.errors import GoExploreError

_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
_HEARTBEAT_SECONDS = 2.0
_MISSED_BEATS = 8


@dataclass
class Folder:
    _path: Path
    _descriptor: int | None = None

    @property
    def path(self) -> Path:
        """Ask for it before each write: by then, another job's folder may have this one's old name."""
        if self._descriptor is not None and not _is_open_as(self._path, self._descriptor):
            moved = _path_of(self._descriptor)
            if not _is_open_as(moved, self._descriptor):
                raise GoExploreError(f"{self._path} was removed while it was in use, so nothing more can be saved.")
            self._path = moved
        return self._path

    def sign(self) -> None:
        with suppress(OSError, GoExploreError):  # the job's own next save will report a full disk
            (self.path / HOST_NAME).write_text(f"{socket.gethostname()}\n{time.time()}\n", encoding="utf-8")


@contextmanager
def hold(path: Path) -> Iterator[Folder]:
    """The system drops the lock with its process, so a crash leaves nothing to clean up."""
    with ExitStack() as stack:
        descriptor = None if sys.platform == "win32" else os.open(path, os.O_RDONLY)  # Windows forbids the renaming
        if descriptor is not None:
            stack.callback(os.close, descriptor)
        folder = Folder(path, descriptor)
        heartbeat = ExitStack()
        try:
            stack.enter_context(FileLock(path / LOCK_NAME, timeout=0, fallback_to_soft=False))
        except Timeout:
            raise _busy(path) from None
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            heartbeat.enter_context(_beating(folder))
        try:
            with heartbeat:
                folder.sign()
                yield folder
        finally:
            with suppress(OSError, GoExploreError):
                (folder.path / HOST_NAME).unlink()


def is_written_elsewhere(path: Path) -> bool:
    """Whether the folder's writer is, or was when it was killed, on another host."""
    return _signature(path).partition("\n")[0] not in ("", socket.gethostname())


@contextmanager
def _beating(folder: Folder) -> Iterator[None]:
    """Some network file systems have no locks. There a writer shows that it is alive by signing again and again."""

    def beat() -> None:
        while not has_ended.wait(_HEARTBEAT_SECONDS):
            folder.sign()

    if found := _signature(folder.path):
        for _ in range(_MISSED_BEATS):
            time.sleep(_HEARTBEAT_SECONDS)
            if _signature(folder.path) != found:
                raise _busy(folder.path)
    has_ended = threading.Event()
    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield
    finally:
        has_ended.set()
        heart.join()


def _signature(path: Path) -> str:
    try:
        return (path / HOST_NAME).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""


def _busy(path: Path) -> GoExploreError:
    return GoExploreError(f"Another process is writing to {path}. Stop it first.")


def _is_open_as(path: Path, descriptor: int) -> bool:
    return path.exists() and os.path.samestat(path.stat(), os.fstat(descriptor))


def _path_of(descriptor: int) -> Path:
    if sys.platform == "darwin":
        import fcntl

        return Path(os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0")))
    return Path(f"/proc/self/fd/{descriptor}").resolve()
