"""Cutting the detours out of a demonstration. Random exploration wanders, and a policy learns that slowly.

Each search is a generator that yields the best actions so far, so that it can be paused or given up at any time.
"""

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from archive.trajectories import Action, Actions, as_actions
from goexplore.cells.base import DYING, Cells
from goexplore.envs.observations import fingerprint
from goexplore.envs.simulator import Simulator
from robustify.progress import Cell, steps_to_go

_SHORTEST_LOOPS_TRIED = 2
_ROLLOUT_STEPS = 14
_MEAN_HOLD = 5  # steps
_REPLAYED_SHARE = 0.25
# A cell's cost is the steps taken, plus these multiples of the steps to go and of the tries made from it.
_TO_GO_WEIGHT, _TRY_WEIGHT = 3, 1
_PHASE_STEPS = 6  # later arrivals in a cell are kept this far apart, as one may meet an enemy and the next not
_LEAST_SAVING = 0.05  # another pass follows one that saved this share
_LONGEST_FALL = 30  # steps


@dataclass
class _Arrival:
    actions: bytes
    score: float
    snapshot: bytes
    tries: int = 0


class _Guide(NamedTuple):
    actions: bytes
    score: float
    left_at: dict[Cell, int]
    steps_to_go: dict[Cell, int]
    least_score: dict[Cell, float]


def cut_loops(simulator: Simulator, seed: int, actions: Actions) -> Iterator[Actions]:
    """Leave out the steps between two equal observations, wherever a replay shows that no points are lost."""
    step, (score, seen) = 0, replay(simulator, seed, actions)
    while step < len(actions) and math.isfinite(score):  # a demonstration from elsewhere may have ignored its mask
        returns = [later for later in range(step + 1, len(actions)) if seen[later] == seen[step]]
        # What looks the same may differ out of sight, so the longest loop may not be one.
        for later in dict.fromkeys(returns[-1:] + returns[:_SHORTEST_LOOPS_TRIED]):
            shorter = [*actions[:step], *actions[later:]]
            new_score, new_seen = replay(simulator, seed, shorter)
            if new_score >= score and (score > 0 or simulator.has_terminated):  # stopping short also saves costs
                actions, score, seen = as_actions(shorter[: len(new_seen) - 1]), new_score, new_seen
                break
        else:
            step += 1
        yield actions


def replay(
    simulator: Simulator, seed: int, actions: Sequence[Action], chance: int | None = None
) -> tuple[float, list[object]]:
    """The score, and the observations from the first to where the actions or the episode end.

    The score is minus infinity if an action is masked when its turn comes.
    """
    simulator.reset(seed)
    if chance is not None:
        simulator.reseed(chance)
    score, seen = 0.0, [fingerprint(simulator.observation)]
    for action in actions:
        if not simulator.allows(action):
            return -math.inf, seen
        reward, done = simulator.step(action)
        score += reward
        seen.append(fingerprint(simulator.observation))
        if done:
            break
    return score, seen


class ShortcutSearch:
    """In a game, dropping actions rarely works, as the rest no longer fit the enemies' timing.

    So the way to each reward is searched again, A*-fashion, through the demonstration's own cells.
    """

    def __init__(self, simulator: Simulator, cells: Cells, rng: np.random.Generator) -> None:
        self._simulator, self._cells, self._rng = simulator, cells, rng

    def shorten(self, start: bytes, actions: bytes) -> Iterator[bytes]:
        """Actions from that snapshot that score as much in no more steps."""
        while True:
            found = yield from self._search(start, self._follow(start, actions))
            yield found
            if len(found) > len(actions) * (1 - _LEAST_SAVING):
                return
            actions = found

    def _follow(self, start: bytes, actions: bytes) -> _Guide:
        simulator = self._simulator
        simulator.restore(start)
        cells, scores = [self._cells.identify(simulator)], [0.0]
        for action in actions:
            scores.append(scores[-1] + simulator.step(action)[0])
            cells.append(self._cells.identify(simulator))
        left_at = {cell: step for step, cell in enumerate(cells[:-1]) if cell not in (None, DYING)}
        to_go = steps_to_go(cells)
        return _Guide(
            actions,
            scores[-1],
            left_at,
            {cell: to_go[step] for cell, step in left_at.items()},
            {cell: scores[step] for cell, step in left_at.items()},
        )

    def _search(self, start: bytes, guide: _Guide) -> Generator[bytes, None, bytes]:
        simulator = self._simulator
        arrivals: dict[Cell, dict[int, _Arrival]] = {None: {0: _Arrival(b"", 0, start)}}  # by cell, then by phase
        costs: dict[Cell, int] = {None: _TO_GO_WEIGHT * len(guide.actions)}
        while True:
            yield guide.actions
            cell = min(costs, key=costs.__getitem__)
            arrival = min(arrivals[cell].values(), key=lambda each: len(each.actions) + each.tries)
            arrival.tries += 1
            costs[cell] += _TRY_WEIGHT
            actions, score = arrival.actions, arrival.score
            simulator.restore(arrival.snapshot)
            lives = simulator.lives
            for action in self._try(guide, cell)[: len(guide.actions) - len(actions)]:
                reward, over = simulator.step(action)
                actions, score = actions + bytes([action]), score + reward
                if reward > 0 and score == guide.score and self._lands():
                    return actions
                cell = self._cells.identify(simulator)
                if reward > 0 or over or cell is DYING or simulator.lives < lives:
                    break
                if score >= guide.least_score.get(cell, np.inf):
                    phases, phase = arrivals.setdefault(cell, {}), len(actions) // _PHASE_STEPS
                    if phase not in phases:
                        phases[phase] = _Arrival(actions, score, simulator.snapshot())
                        costs.setdefault(cell, len(actions) + _TO_GO_WEIGHT * guide.steps_to_go[cell])

    def _lands(self) -> bool:
        """The quickest way to a reward may be a leap that cannot be survived."""
        for _ in range(_LONGEST_FALL):
            if (cell := self._cells.identify(self._simulator)) is not None:
                return cell is not DYING
            self._simulator.step(self._simulator.controls.noop)
        return True

    def _try(self, guide: _Guide, cell: Cell) -> list[int]:
        """Random actions, or those with which the demonstration last left this cell."""
        rng = self._rng
        if rng.random() < _REPLAYED_SHARE:
            first = max(guide.left_at.get(cell, 0) - int(rng.integers(3)), 0)
            return list(guide.actions[first : first + _ROLLOUT_STEPS])
        choices = rng.integers(self._simulator.controls.size, size=_ROLLOUT_STEPS + 1)
        return choices[np.cumsum(rng.random(_ROLLOUT_STEPS) < 1 / _MEAN_HOLD)].tolist()  # type: ignore[no-any-return]
