"""What a user's jobs need and must not hand on, in a folder that only that user can read."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any


def remember(kind: str, name: str, value: Any) -> None:
    """Where there is no such folder to write to, a later command asks for the value."""
    with suppress(OSError):
        _home().mkdir(mode=0o700, parents=True, exist_ok=True)
        (_home() / kind).mkdir(mode=0o700, exist_ok=True)
        with os.fdopen(os.open(_home() / kind / name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            json.dump(value, file)
            file.flush()
            os.fsync(file.fileno())


def recall(kind: str, name: str) -> Any:
    """None if there is no such value."""
    try:
        return json.loads((_home() / kind / name).read_bytes())
    except (OSError, ValueError):
        return None


def recall_all(kind: str) -> Iterator[tuple[str, Any]]:
    with suppress(OSError):
        for path in sorted((_home() / kind).iterdir()):
            yield path.name, recall(kind, path.name)


def _home() -> Path:
    if named := os.environ.get("GOEXPLORE_HOME"):
        return Path(named)
    try:
        return Path.home() / ".goexplore"
    except RuntimeError as error:  # a container's user may have none
        raise OSError from error
