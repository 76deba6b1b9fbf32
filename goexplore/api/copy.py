"""Copying a job, and so moving it between SQLite and PostgreSQL."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from archive import database
from archive.layout import HOST_NAME, LOCK_NAME, ORIGIN_NAME, POINTER_NAME
from archive.postgres.address import Address
from archive.writer import copy_database
from goexplore.api.folders import Location, conceal_in_files, trust_servers
from goexplore.errors import GoExploreError

_NOT_COPIED = (f"{database.FILE_NAME}*", POINTER_NAME, LOCK_NAME, HOST_NAME, "*.draft")


def copy(directory: Location, out: Location, *, db: str | None = None, trust: bool = False) -> Path:
    """Copy a job with its policies and its Phase 2, into SQLite or the PostgreSQL database `db`. Returns `out`."""
    source = Path(directory)
    target = Path(out).resolve()
    database.locate(source)
    if target.is_relative_to(source.resolve()):
        raise GoExploreError(f"{out} is within the job. Choose another --out.")
    if target.is_file() or (target.is_dir() and any(target.iterdir())):
        raise GoExploreError(f"{out} exists already. Choose a new or an empty folder for --out.")
    trust_servers(trust, source)
    server = database.reach_server(db)
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f".{target.name}.", suffix=".draft", dir=target.parent) as drafts:
        _copy_folder(source, Path(drafts, "job"), server)
        Path(drafts, "job").replace(target)
    return Path(out)


def _copy_folder(source: Path, target: Path, server: Address | None) -> None:
    """The database goes first, as a running job's checkpoint may be ahead of it but not behind."""
    target.mkdir()
    if database.holds_job(source):
        copy_database(source, target, server)
        (target / ORIGIN_NAME).unlink()  # the copy has the origin of the original
    for entry in source.iterdir():
        if any(map(entry.match, _NOT_COPIED)):
            continue
        if entry.is_dir() and not entry.is_symlink():
            _copy_folder(entry, target / entry.name, server)
        else:
            shutil.copyfile(entry, target / entry.name, follow_symlinks=False)
    conceal_in_files(target)
