"""Outside Atari, cells that are too coarse refine themselves, and those that are too fine coarsen."""

from dataclasses import dataclass

from goexplore.cells.base import cell_at
from goexplore.cells.catalogue import CellParams, make_cells
from goexplore.cells.observation import details_of
from goexplore.envs.observations import Part
from goexplore.search.heuristics.tuners import CellTuner
from goexplore.search.merge import Merge, find_region
from goexplore.search.rebuild import replay_states

# Cells are too coarse once each has had about a rollout's steps, and all together at least these, with no new one.
_LEAST_IDLE_STEPS = 300
# They are too fine if more than this share of so many steps have each found a new one.
_WINDOW_STEPS, _MOST_NEW = 1000, 0.4


@dataclass
class _Evidence:
    was_refined: bool = False
    change: int = 0  # that is wanted in the detail
    last_cell_id: int = 0
    idle_steps: int = 0  # since that cell was found
    window_steps: int = 0
    window_cells: int = 0


class DetailTuner(CellTuner):
    """Cells that were once too coarse never coarsen again, so the two cannot take turns."""

    def _setup(self) -> None:
        counters = self.archive.counters
        self._details = details_of(list(map(Part.model_validate, counters.parts)), self.settings.bins)
        self._evidence = self.archive.state_of("detail", _Evidence)

    def observe(self, merge: Merge) -> None:
        counters = self.archive.counters
        evidence = self._evidence
        if evidence.change or "actions" in merge.rollout.plan or counters.goals:  # A goal may name a bin.
            evidence.last_cell_id = counters.last_cell_id
            return
        steps = len(merge.result.actions)
        found = counters.last_cell_id - evidence.last_cell_id
        evidence.last_cell_id = counters.last_cell_id
        evidence.idle_steps = 0 if found else evidence.idle_steps + steps
        evidence.window_steps += steps
        evidence.window_cells += found
        if evidence.idle_steps >= max(_LEAST_IDLE_STEPS, self.settings.rollout_steps * len(self.archive.cells)):
            self._want(+1)
        elif evidence.window_steps >= _WINDOW_STEPS:
            if evidence.window_cells > _MOST_NEW * evidence.window_steps and not evidence.was_refined:
                self._want(-1)
            evidence.window_steps = evidence.window_cells = 0

    def is_due(self) -> bool:
        return bool(self._evidence.change)

    def tune(self) -> None:
        """A snapshot may lack a large observation, so each cell is reached by its actions to find its new key."""
        archive = self.archive
        counters = archive.counters
        counters.detail += self._evidence.change
        simulator = self.search.simulator
        frames_before = simulator.frames
        cells = make_cells(self.settings, CellParams.of(counters), counters.parts, simulator)
        states = [cell.state for cell in archive.cells.values()]
        found = {id(state): cell_at(simulator, cells) for state, _ in replay_states(simulator, states)}
        keys = []
        for cell in list(archive.cells.values()):
            description = found[id(cell.state)]
            assert description, "every observation is a place to return to"
            cell.features = description.features
            archive.replace_state(cell, cell.state, find_region(archive, description, cell.region.progress))
            keys.append(description.key)
        archive.rekey(keys)
        counters.overhead_frames += simulator.frames - frames_before
        counters.changed_at = counters.frames
        was_refined = self._evidence.was_refined or self._evidence.change > 0
        vars(self._evidence).update(vars(_Evidence(was_refined, last_cell_id=counters.last_cell_id)))

    def _want(self, change: int) -> None:
        if self.archive.counters.detail + change in self._details:
            self._evidence.change = change
