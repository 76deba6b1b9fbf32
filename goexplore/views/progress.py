"""How a job is doing, on standard error: a live line on a terminal, and plain lines in a log."""

import time
import warnings
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Self

from rich.columns import Columns
from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from goexplore.errors import Remark
from goexplore.limits import Limits, Standing
from goexplore.units import format_count, format_duration, format_score

_LOG_SECONDS = 10
_SPEED_SECONDS = 20  # The speed that is shown is the mean over this long.
_PHRASES = {  # A job's values, in the order of the progress line. `score` is the value written as one.
    "cells": "{:,} cells",
    "rooms": "rooms {}",
    "level": "level {}",
    "layouts": "layouts solved {:,}",
    "episodes": "{:,} episodes",
    "score/mean": "mean score {score} in training",
    "score/success": "{:.0%} succeed in training",
    "steps_left": "{:,} steps to move back",
    "score": "best (not yet replayed) {score}",
    "return/intrinsic": "bonus {score}",
    "sigma/all": "|σ| {score}",
}
_USES = {"training_frames": "training", "search_frames": "search", "evaluation_frames": "evaluation"}


class Progress:
    """An observer of jobs. When not `shown`, it says nothing."""

    def __init__(self, shown: bool = True) -> None:
        self._console = Console(stderr=True, quiet=not shown, markup=False, highlight=False, emoji=False)
        self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False)
        self._history: deque[tuple[float, float]] = deque()  # Each entry is a time and the frames by then.
        self._unlogged = ""
        self._warnings: set[str] = set()
        self._drawn_at = time.monotonic()

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._live.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._log()
        self._live.stop()

    def say(self, message: str) -> None:
        self._log()
        self._console.print(message, soft_wrap=True)

    def warn(self, message: str) -> None:
        """This is not kept from a caller who has asked for no progress. Each is given once."""
        if isinstance(message, Remark):
            self.say(message)
        elif message not in self._warnings:
            self._warnings.add(message)
            if self._console.quiet:
                warnings.warn(message, stacklevel=2)
            self.say(message)

    def update(self, standing: Standing, limits: Limits, details: Sequence[str] = ()) -> None:
        """The details are shown only on a terminal."""
        now = time.monotonic()
        frames = standing["frames"] or 0
        self._history.append((now, frames))
        while len(self._history) > 2 and now - self._history[0][0] > _SPEED_SECONDS:
            self._history.popleft()
        then, frames_then = self._history[0]
        speed = (frames - frames_then) / (now - then) if now > then else 0
        shares = [(standing[name] or 0) / limits[name] for name in ("frames", "seconds") if name in limits]
        self._draw(describe(standing, limits, speed), max(shares, default=None), details)

    def count(self, done: int, total: int | None, unit: str) -> None:
        of_total = f" of {total:,}" if total else ""
        self._draw(f"{done:,}{of_total} {unit}", done / total if total else None)

    def _draw(self, line: str, share: float | None, details: Sequence[str] = ()) -> None:
        self._unlogged = line
        if time.monotonic() - self._drawn_at < (0.2 if self._live.is_started else _LOG_SECONDS):
            return
        self._drawn_at = time.monotonic()
        if not self._live.is_started:
            self._log()
            return
        grid = Table.grid()
        grid.add_row(ProgressBar(total=None if share is None else 1, completed=share or 0, width=60))
        grid.add_row(Text(line))
        self._live.update(Group(grid, Columns(map(Text, details), padding=(0, 3))), refresh=True)

    def _log(self) -> None:
        if self._unlogged:
            self._live.update("")
            self._console.print(self._unlogged, soft_wrap=True)
        self._unlogged = ""


def describe(standing: Standing, limits: Limits, speed: float) -> str:
    known = {name: value for name, value in standing.items() if value is not None}
    frames = known.get("frames", 0)
    seconds = known.get("seconds", 0)
    phrases = _PHRASES
    if "rate" in known:  # The search returns by policy.
        phrases = phrases | {"score": f"reliably ({known['rate']:.0%} of returns) scores {{score}}"}
    parts = [format_duration(seconds), f"{format_count(frames)} frames{_uses(known)}", f"{format_count(speed)}/s"]
    parts += [
        text.format(known[name], score=format_score(known[name])) for name, text in phrases.items() if name in known
    ]
    if "evaluated_at" in known:
        parts.append(_evaluation(known))
    waits = [limits["seconds"] - seconds] if "seconds" in limits else []
    if "frames" in limits and speed:
        waits.append((limits["frames"] - frames) / speed)
    if waits:
        at_most = "at most " if limits.keys() - {"frames", "seconds"} else ""
        parts.append(f"{at_most}{format_duration(max(min(waits), 0))} left")
    return " | ".join(parts)


def _uses(known: Mapping[str, float]) -> str:
    """Where a training job's frames have gone, unless nearly all went to one thing."""
    uses = {use: known[name] for name, use in _USES.items() if name in known}
    if not (uses and known["frames"]):
        return ""
    uses["other"] = known["frames"] - sum(uses.values())
    shares = {use: round(100 * frames / known["frames"]) for use, frames in uses.items()}
    shown = [f"{share}% {use}" for use, share in shares.items() if share > 0]
    return f" ({', '.join(shown)})" if len(shown) > 1 else ""


def _evaluation(known: Mapping[str, float]) -> str:
    success = f", {known['evaluation/success']:.0%} succeed" if "evaluation/success" in known else ""
    mean = format_score(known["evaluation/mean_score"])
    return f"evaluated at {format_count(known['evaluated_at'])} frames: mean {mean}{success}"
