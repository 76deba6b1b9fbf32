"""Cutting the detours out of a trajectory. Random exploration wanders, and a policy learns that slowly.

Each search is a generator that yields the best actions so far, so that it can be paused or given up at any time.
"""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from archive.trajectories import Action, Actions, as_actions
from goexplore.cells.base import Cells
from goexplore.envs.observations import fingerprint
from goexplore.envs.simulator import Simulator
from goexplore.playback import play
from goexplore.search.guides import follow, trace

_PATIENCE = 3000  # tries that get no further, before a pass is given up
_SHORTEST_LOOPS_TRIED = 2
_LEAST_SAVING = 0.05  # of a pass that was worth making


def find_shortcuts(
    simulator: Simulator,
    cells: Cells,
    start: bytes,
    actions: Actions,
    rng: np.random.Generator,
    *,
    ends_anywhere: bool,
    poor_passes: int = 1,
) -> Iterator[Actions]:
    """From that snapshot to the same cell, or else anywhere, with no less score. Each pass follows the last's way."""
    while poor_passes:
        simulator.restore(start)
        for search in follow(simulator, cells, trace(simulator, cells, actions, ends_anywhere), start, rng):
            if search.stalled >= _PATIENCE:
                break
            yield actions
        found = search.best.actions() if search.has_arrived else actions
        poor_passes -= len(found) >= len(actions) * (1 - _LEAST_SAVING)
        actions = min(actions, found, key=len)
        yield actions


def cut_loops(
    simulator: Simulator, seed: int, actions: Actions, ends_well: Callable[[], bool] | None = None
) -> Iterator[Actions]:
    """Leave out the steps between two equal observations, wherever a replay shows that no points are lost."""
    score, seen = _replay(simulator, seed, actions)
    step = 0
    while step < len(actions) and math.isfinite(score):  # A demonstration from elsewhere may have ignored its mask.
        returns = [later for later in range(step + 1, len(actions)) if seen[later] == seen[step]]
        # What looks the same may differ out of sight, so the longest loop may not be one.
        for later in dict.fromkeys(returns[-1:] + returns[:_SHORTEST_LOOPS_TRIED]):
            shorter = [*actions[:step], *actions[later:]]
            new_score, new_seen = _replay(simulator, seed, shorter)
            # Where steps cost, merely stopping short would raise the score, so the ending must be checked too.
            if new_score >= score and (ends_well() if ends_well else score > 0 or simulator.has_terminated):
                score, seen = new_score, new_seen
                actions = as_actions(shorter[: len(seen) - 1])
                break
        else:
            step += 1
        yield actions


def _replay(simulator: Simulator, seed: int, actions: Sequence[Action]) -> tuple[float, list[object]]:
    """The score, and the observations from the first to where the actions or the episode end.

    The score is minus infinity if an action is masked when its turn comes.
    """
    simulator.reset(seed)
    score = 0.0
    seen = [fingerprint(simulator.observation)]
    for step in play(simulator, actions, obey_masks=True):
        score = step.score
        seen.append(fingerprint(simulator.observation))
    return score, seen
