"""Where jobs live."""

import os
from datetime import datetime
from itertools import count
from pathlib import Path

from archive import database
from archive.layout import PHASE_2 as PHASE_2

Location = str | os.PathLike[str]


def new_folder(name: str) -> Path:
    """A name in `runs/` that is not taken."""
    stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    for attempt in count(1):
        folder = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
        if not folder.exists():
            break
    return folder


def trust_servers(trust: bool, *directories: Location) -> None:
    """With the user's `trust`, these jobs may be opened even if they are on servers that the user has never named."""
    if trust:
        database.trust_servers(*directories)


def phase_2_of(directory: Path) -> Path | None:
    return directory / PHASE_2 if database.holds_job(directory / PHASE_2) else None
