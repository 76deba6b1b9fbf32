"""The layouts that have been searched, and where episodes start along their solutions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from archive.trajectories import Actions
from goexplore.policies.env import EnvState
from robustify.par import Par
from robustify.solving.worker import Start

_NEWEST_LAYOUTS = 64  # that episodes start in. An older one may be beyond the policy for good.


@dataclass
class Layout:
    """But for the last two, the fields are a row of the database."""

    id: int
    seed: int
    found_at: int
    frames: int
    cells: int
    is_solved: bool
    score: float
    length: int
    actions: Actions
    start: int  # the step from which episodes begin. -1: the policy has succeeded from the first.
    starts: dict[int, EnvState] = field(default_factory=dict)  # by step, for as long as episodes begin there
    par: Par | None = None

    def row(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("starts", "par")}

    def move(self, step: int, succeeded: bool) -> None:
        """The backward algorithm: two starts back after a success, and one on after a failure."""
        if self.starts and step == self.start:
            steps = [-1, *self.starts]
            at = steps.index(step)
            self.start = steps[max(at - 2, at > 1) if succeeded else min(at + 1, len(steps) - 1)]


def unmastered(layouts: Iterable[Layout]) -> list[Layout]:
    """Those that episodes may start in."""
    return [each for each in layouts if each.is_solved and each.start >= 0][-_NEWEST_LAYOUTS:]


def forget_starts(layouts: Sequence[Layout]) -> None:
    """Of the layouts that no episode starts in any more, so that memory does not grow with their number."""
    kept = {each.id for each in unmastered(each for each in layouts if each.starts)}
    for layout in layouts:
        if layout.id not in kept:
            layout.starts = {}


def draw_starts(layouts: Iterable[Layout], count: int, rng: np.random.Generator) -> list[Start]:
    offered = unmastered(each for each in layouts if each.starts)
    drawn = (offered[at] for at in rng.permutation(len(offered))[:count])
    return [Start(each.id, each.start, each.length - each.start, each.par, each.starts[each.start]) for each in drawn]
