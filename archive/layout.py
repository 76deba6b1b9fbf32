"""The names in a job's folder."""

import os
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

FILE_NAME = "archive.db"
POINTER_NAME = "postgres.toml"
LOCK_NAME = "writer.lock"
HOST_NAME = "writer.host"  # holds the writer's host, on a line of its own
ORIGIN_NAME = "job.origin"  # holds the path of the folder in which the job was made
PHASE_2 = "robustify"

_INNER_FOLDERS = ("explorer", PHASE_2)
_DATABASES = (FILE_NAME, POINTER_NAME)
_RESULTS = ("policy.safetensors", "latest.safetensors", "checkpoint.safetensors", "tensorboard")
_LONGEST_PATH = 10_000  # bytes


def is_name_of_a_jobs_file(name: str) -> bool:
    patterns = (f"{FILE_NAME}*", POINTER_NAME, LOCK_NAME, HOST_NAME, ORIGIN_NAME, *_RESULTS)
    return any(fnmatch(name.lower(), pattern) for pattern in patterns)


def is_jobs_folder(folder: Path) -> bool:
    """A policy may be handed on without its database."""
    return any((folder / name).is_file() for name in (*_DATABASES, *_RESULTS))


def write_origin(directory: Path) -> None:
    (directory / ORIGIN_NAME).unlink(missing_ok=True)
    (directory / ORIGIN_NAME).write_bytes(os.fsencode(directory.resolve()))


def read_origin(directory: Path) -> str | None:
    if not (directory / ORIGIN_NAME).is_file():
        return None
    with (directory / ORIGIN_NAME).open("rb") as file:
        return os.fsdecode(file.read(_LONGEST_PATH))


def in_the_way(directory: Path) -> Iterator[Path]:
    """What a new job there would replace, or take for its own."""
    if any((directory / f"{name}.draft").exists() for name in _DATABASES):
        return  # all of it is from a job that was stopped while it was being made
    yield from filter(os.path.lexists, (directory / name for name in (*_DATABASES, *_RESULTS)))
    for inner in (directory / name for name in _INNER_FOLDERS):
        if inner.is_dir():
            yield from in_the_way(inner)
        elif os.path.lexists(inner):
            yield inner
