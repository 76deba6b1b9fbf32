"""The workers' half of preparing demonstrations. Each task is short, so that a job can stop between any two."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from archive.trajectories import Actions
from goexplore.envs.simulator import make_simulator
from goexplore.search.shortening import cut_loops, find_shortcuts
from robustify.setup import Setup, ShortcutSearch

_FRAMES_A_TASK = 3000


class DemoWorker:
    """Each method also returns the frames that it used."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._simulator = make_simulator(setup.env_spec)
        self._under_way: dict[tuple[int, int], Iterator[Actions]] = {}

    def shorten(self, search: ShortcutSearch, seed: int, start: bytes, best: Actions) -> tuple[Actions, bool, int]:
        """Go on with a search, or begin it from the `best` actions so far. Returns those, and whether it has ended."""
        simulator = self._simulator
        key = search.demo, search.first
        steps = self._under_way.pop(key, None) or self._begin(search, seed, start, best)
        simulator.frames = 0
        for best in steps:
            if search.frames + simulator.frames >= search.budget:
                break
            if simulator.frames >= _FRAMES_A_TASK:
                self._under_way[key] = steps
                return best, False, simulator.frames
        return best, True, simulator.frames

    def probe(self, probe: Callable[..., list[Any]], states: list[Any]) -> tuple[list[Any], int]:
        self._simulator.frames = 0
        return probe(self._simulator, self._setup.spec.preprocessor, states), self._simulator.frames

    def _begin(self, search: ShortcutSearch, seed: int, start: bytes, best: Actions) -> Iterator[Actions]:
        """After a pause its draws are others, or it would spend its frames on the same tries again."""
        rng = np.random.default_rng([self._setup.settings.seed, search.first, search.frames])
        cells = self._setup.progress_cells()
        if cells and self._setup.env_spec.traits.pays_in_points:
            return find_shortcuts(self._simulator, cells, start, best, rng, ends_anywhere=True)
        return cut_loops(self._simulator, seed, best)
