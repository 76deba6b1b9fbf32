"""Once the best trajectory has run into the end of the game, the way to more points is to win them sooner.

So a sweep goes through the episode from its start, and plans with a rolling horizon: it explores from the way to
whatever has scored most by some steps later.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from archive.memory import Cell, RolloutPlan
from archive.trajectories import State
from goexplore.search.heuristics import Heuristic, Planning, Proposal, Proposals

ROLLOUTS_A_MOMENT = 16

_MOMENT_STEPS = 32
_OTHERS_EVERY = 4  # rollouts
_HORIZONS = (0, 1, 0, 2, 0, 1, 0, 4)  # They take turns, in rollouts' lengths. Points may come long after what won them.
_REPEATING_SHARE, _RECENT_STEPS = 0.5, 320  # These rollouts begin with a stretch of what has lately won points.
_STEPS_A_VISIT = 2  # A cell counts as this much later for each visit.


@dataclass
class _SweepState:
    rollouts: int = 0  # of the present sweep


class Sweeps(Heuristic):
    def _setup(self) -> None:
        self._state = self.archive.state_of("sweeps", _SweepState)
        # This is filled when it is first needed, as most runs never sweep. Some of its cells have since moved on.
        self._moments = defaultdict[int, set[Cell]](set)

    def update(self, cells: Iterable[Cell]) -> None:
        if self._moments:
            self._file(cells)

    def propose(self, planning: Planning, others: Proposals) -> Proposals:
        while True:
            is_its_turn = self._is_sweeping() and self.archive.counters.rollouts % _OTHERS_EVERY
            yield (self._next_rollout(planning.rng) if is_its_turn else None) or next(others)

    def extra_progress(self, state: State) -> float:
        """Each moment gets regions of its own, in which all novelty atoms are new again."""
        return 1 / (2 + state.length // _MOMENT_STEPS) if self._is_sweeping() else 0

    def _is_sweeping(self) -> bool:
        records = self.archive.records
        if "finished" not in records:
            return False
        return self._state.rollouts > 0 or records["finished"].score >= records["score"].score > 0

    def _next_rollout(self, rng: np.random.Generator) -> Proposal | None:
        state = self._state
        rollout_steps = self.settings.rollout_steps
        if not self._moments:
            self._file(self.archive.cells.values())
        now = state.rollouts * _MOMENT_STEPS // ROLLOUTS_A_MOMENT
        horizon = _HORIZONS[state.rollouts % len(_HORIZONS)] * rollout_steps
        best = min(self._between(now - _MOMENT_STEPS, now + horizon), key=_cost, default=None)
        finished = self.archive.records["finished"]
        goes_on = now < finished.length or (best and best.state.score > finished.score)
        state.rollouts = state.rollouts + 1 if goes_on else 0
        if best is None:
            return None
        way = best.state.lineage()
        earlier = self._between(now - horizon - _MOMENT_STEPS, now)
        on_the_way = (cell for cell in earlier if cell.state.length <= way.get(cell.state.segment, -1))
        start = max(on_the_way, key=lambda cell: (cell.state.length, cell.id), default=best)
        actions = best.state.actions()
        opening = list(actions[start.state.length : now])
        steps = horizon or rollout_steps
        if rng.random() < _REPEATING_SHARE:
            first = rng.integers(max(len(actions) - _RECENT_STEPS, 0), len(actions))
            repeated = actions[first : first + rng.integers(steps)]
            opening += repeated
            steps -= len(repeated)
        return start, RolloutPlan(opening=opening, steps=steps)

    def _file(self, cells: Iterable[Cell]) -> None:
        for cell in cells:
            self._moments[cell.state.length // _MOMENT_STEPS].add(cell)

    def _between(self, first: int, last: int) -> Iterator[Cell]:
        for moment in range(first // _MOMENT_STEPS, last // _MOMENT_STEPS + 1):
            yield from (cell for cell in self._moments.get(moment, ()) if first <= cell.state.length <= last)


def _cost(cell: Cell) -> tuple[float, float, int]:
    visits = (1 + cell.chosen + cell.seen) * (1 + cell.failures)
    return -cell.state.score, cell.state.length + _STEPS_A_VISIT * visits, cell.id
