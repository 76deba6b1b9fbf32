"""What a report may spend on its archives, so that it stays quick to write and small to send."""

import time
from typing import NamedTuple

_LEAST_SECONDS = 0.01


class Budget(NamedTuple):
    """Bytes are as written in the page. A slower machine fits fewer pictures into the seconds."""

    list_bytes: float = 8e6
    picture_bytes: float = 7e6
    video_bytes: float = 3e6
    seconds: float = 18

    def shared_by(self, runs: int) -> "Budget":
        return Budget(*(amount / max(runs, 1) for amount in self))


class Stopwatch:
    def __init__(self, allowed_seconds: float) -> None:
        self._began, self._allowed = time.monotonic(), max(allowed_seconds, _LEAST_SECONDS)

    @property
    def share_used(self) -> float:
        return (time.monotonic() - self._began) / self._allowed

    @property
    def seconds_left(self) -> float:
        return self._allowed * (1 - self.share_used)
