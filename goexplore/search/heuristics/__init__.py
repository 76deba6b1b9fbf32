"""What the search adds to the paper's algorithm. Each heuristic is a class, which the setting `heuristics` switches.

`ArchiveSearch` lists them, and calls each through the methods of `Heuristic`.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from archive.memory import Cell, Region, RolloutPlan
from archive.trajectories import State
from goexplore.search.rollouts import RolloutVisit

if TYPE_CHECKING:
    from goexplore.search.loop import ArchiveSearch
    from goexplore.search.merge import Merge

Proposal = tuple[Cell, RolloutPlan]  # The cell is where the rollout starts.
Proposals = Iterator[Proposal]


@dataclass
class Planning:
    """The rollouts that are being planned together."""

    rng: np.random.Generator
    turn: int = 1  # Which of them is wanted next.


class Heuristic:
    """It is made anew when a run resumes, and must then go on as the old one would have.

    So it derives what it can from the archive, and keeps the rest in `archive.state_of`, which is stored.
    """

    def __init__(self, search: ArchiveSearch) -> None:
        self.search = search
        self.archive = search.archive
        self.settings = search.settings
        self._setup()

    def _setup(self) -> None:
        """Load its state, and build its indexes."""

    def update(self, cells: Iterable[Cell]) -> None:
        """Take note of cells that are new or have changed."""

    def propose(self, planning: Planning, others: Proposals) -> Proposals:
        """Its own rollouts, among those of the heuristics after it and of the selector.

        Each is planned before the next is asked for. If they end, planning waits for the rollouts that are under way.
        """
        return others

    def observe(self, merge: Merge) -> None:
        """Learn from a rollout whose visits have just been merged."""

    def observe_entry(self, came_from: Region, region: Region, visit: RolloutVisit, steps_saved: int | None) -> None:
        """A rollout has crossed into a region, and is about to add a cell there, or to improve one by some steps."""

    def twin_suffixes(self, cell: Cell, visit: RolloutVisit, state: State) -> list[bytes]:
        """An arrival that is no better than its cell's state is tried again with each of these added to its key."""
        return []

    def extra_progress(self, state: State) -> float:
        """What is added to the state's points to name its region, for cells that have no progress of their own."""
        return 0
