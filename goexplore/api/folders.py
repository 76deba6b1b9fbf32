"""Where jobs live."""

import os
from datetime import datetime
from itertools import count
from pathlib import Path

from archive import database
from archive.layout import PHASE_2 as PHASE_2
from archive.upgrade.jobs import files_without_secrets
from goexplore.files import replacing

Location = str | os.PathLike[str]


def new_folder(name: str) -> Path:
    """A name in `runs/` that is not taken."""
    stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    folders = (Path("runs", f"{stem}-{number}" if number > 1 else stem) for number in count(1))
    return next(folder for folder in folders if not folder.exists())


def trust_servers(trust: bool, *directories: Location) -> None:
    """With the user's `trust`, these jobs may be opened even if they are on servers that the user has never named."""
    if trust:
        database.trust_servers(*directories)


def phase_2_of(directory: Path) -> Path | None:
    return directory / PHASE_2 if database.holds_job(directory / PHASE_2) else None


def conceal_in_files(directory: Path) -> None:
    for path, content in files_without_secrets(directory):
        with replacing(path) as draft:
            draft.write_bytes(content)
