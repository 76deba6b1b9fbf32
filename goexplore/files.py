"""Reading users' files within a limit, and writing files so that they are whole or absent."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from goexplore.errors import GoExploreError

_RETRIES, _RETRY_SECONDS = 100, 0.1


def read_text(path: Path, largest: int) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(largest + 1)
        if len(content) > largest:
            raise GoExploreError(f"{path} is larger than the limit of {largest // 1_000_000} MB.")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise GoExploreError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise GoExploreError(f"{path} is not UTF-8 text, at line {line}. Save it as UTF-8.") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft beside `path`, which takes its place only if the block succeeds."""
    draft = path.parent / f".{path.name}.draft"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            _replace(draft, path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise GoExploreError(f"Cannot write {path}: {error.strerror}.") from error


def _replace(draft: Path, path: Path) -> None:
    for _ in range(_RETRIES if sys.platform == "win32" else 0):  # which refuses while a reader has the file open
        with suppress(PermissionError):
            draft.replace(path)
            return
        time.sleep(_RETRY_SECONDS)
    draft.replace(path)
