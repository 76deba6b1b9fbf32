"""Reading users' files within a limit, and writing files so that they are whole or absent and replace nobody's work."""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from archive.layout import is_name_of_a_jobs_file
from goexplore.errors import GoExploreError

_RETRIES = 100
_RETRY_SECONDS = 0.1
_HEAD_BYTES = 100_000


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


class Output(NamedTuple):
    """A kind of file that a command writes where the user says. It may replace only an earlier one of its kind."""

    noun: str
    is_ours: Callable[[Path], bool]

    def check(self, path: Path) -> None:
        """Refuse a place that it cannot or may not take. Call this before the work starts."""
        if is_name_of_a_jobs_file(path.name):
            raise GoExploreError(f"{path} has the name of a job's own file. Choose another name for the {self.noun}.")
        with _write_errors(path):
            if path.is_dir():
                raise GoExploreError(f"{path} is a folder. Choose another name for the {self.noun}.")
            if os.path.lexists(path) and not (path.is_file() and (_is_reserved(path) or self.is_ours(path))):
                raise GoExploreError(
                    f"{path} exists already, and is not a {self.noun} that goexplore wrote. "
                    "Choose another name, or remove it."
                )
            nearest = next(folder for folder in path.absolute().parents if os.path.lexists(folder))
            tempfile.TemporaryFile(dir=nearest).close()

    @contextmanager
    def replacing(self, path: Path) -> Iterator[Path]:
        with replacing(path) as draft:
            yield draft
            self.check(path)  # something else may have come there during the work

    def write_text(self, path: Path, text: str) -> None:
        with self.replacing(path) as draft:
            draft.write_bytes(text.encode(errors="replace"))  # It may name a folder, which need not be valid Unicode.


def _is_reserved(path: Path) -> bool:
    """An empty file, such as `mktemp` makes, only holds a name. An empty module is part of a package."""
    return not path.stat().st_size and path.suffix != ".py"


def head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft beside `path`, which takes its place only if the block succeeds. A link's target is never written."""
    draft = path.parent / f".{path.name}.draft"
    with _write_errors(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.unlink(missing_ok=True)
        try:
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            _replace(draft, path)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def _write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GoExploreError(f"Cannot write {path}: {error.strerror}.") from error


def _replace(draft: Path, path: Path) -> None:
    for _ in range(_RETRIES if sys.platform == "win32" else 0):  # which refuses while a reader has the file open
        with suppress(PermissionError):
            draft.replace(path)
            return
        time.sleep(_RETRY_SECONDS)
    draft.replace(path)
