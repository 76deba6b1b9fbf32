"""Where a level cannot be entered again, the next one waits while the points of its last room are collected."""

from dataclasses import dataclass

from archive.memory import Region, RolloutPlan
from goexplore.cells.base import level_of
from goexplore.search.heuristics import Heuristic, Planning, Proposals
from goexplore.search.rollouts import RolloutVisit

ROLLOUTS = 512
_STEPS_A_CHOICE = 8  # A cell counts as this much earlier for each time that it has been chosen.


@dataclass
class _LastRoomState:
    region: tuple[str, float, str] | None = None  # The name of the one from which the newest level was entered.
    rollouts: int = 0  # They have started from it since then.


class LastRoom(Heuristic):
    def _setup(self) -> None:
        self._state = self.archive.state_of("last_room", _LastRoomState)

    def observe_entry(self, came_from: Region, region: Region, visit: RolloutVisit, steps_saved: int | None) -> None:
        archive = self.archive
        # With nothing planned, a known trajectory is being replayed, whose next level has not waited.
        is_new_level = level_of(region.area) != level_of(came_from.area) and not archive.cells_in[region]
        if is_new_level and archive.planned and all(each.progress <= region.progress for each in archive.cells_in):
            self._state.region = came_from.name
            self._state.rollouts = 0

    def propose(self, planning: Planning, others: Proposals) -> Proposals:
        """It goes through the time spent in that room, and starts from whatever has scored most by each moment."""
        archive = self.archive
        state = self._state
        if state.region and state.rollouts < ROLLOUTS and archive.records["score"].score > 0:
            cells = archive.cells_in[archive.region(*state.region)]
            lengths = [cell.state.length for cell in cells]
            while cells and state.rollouts < ROLLOUTS:
                state.rollouts += 1
                moment = min(lengths) + (max(lengths) - min(lengths)) * state.rollouts / ROLLOUTS
                start = max(
                    (cell for cell in cells if cell.state.length <= moment),
                    key=lambda cell: (cell.state.score, cell.state.length - _STEPS_A_CHOICE * cell.chosen, -cell.id),
                )
                yield start, RolloutPlan()
        yield from others
