"""Checking an archive against the emulator."""

import random
from collections.abc import Iterator

from archive.memory import Archive, Cell
from goexplore.cells import catalogue
from goexplore.cells.base import DYING, KEY_BYTES
from goexplore.envs.recipes import Recipe
from goexplore.quantities import scores_agree
from goexplore.search.replaying import replay_states
from goexplore.settings import ExploreSettings


def check_cells(
    archive: Archive, recipe: Recipe, settings: ExploreSettings, sample: int | None
) -> Iterator[str | None]:
    """For each cell, or for a random sample: what is wrong with it, if anything."""
    cells = list(archive.cells.values())
    if sample is not None and sample < len(cells):
        cells = random.sample(cells, sample)
    recipe = recipe.model_copy(update={"restoring": "replay"})  # so that a faulty copy cannot vouch for itself
    simulator, restored = (catalogue.simulator_for(settings.cells, recipe) for _ in range(2))
    lens, parts = catalogue.Lens.of(archive.counters), archive.counters.parts
    naming = catalogue.make_cells(settings, recipe.id, lens, parts, simulator)

    def fault_in(cell: Cell, score: float) -> str | None:
        if not scores_agree(score, cell.state.score):
            return f"its actions score {score:g}, not {cell.state.score:g}"
        identity = naming.identify(simulator)
        if identity is None or identity is DYING or naming.describe(identity, simulator).key != cell.key[:KEY_BYTES]:
            return "its actions lead to another cell"
        if not recipe.is_atari:
            return None
        if not restored.is_intact(cell.state.snapshot):
            return "its snapshot is damaged or from another ale-py; `resume` rebuilds it"
        restored.restore(cell.state.snapshot)
        return None if restored.ram == simulator.ram else "its snapshot is not the state that its actions reach"

    owners = {id(cell.state): cell for cell in cells}
    for state, score in replay_states(simulator, [cell.state for cell in cells]):
        cell = owners[id(state)]
        fault = fault_in(cell, score)
        yield fault and f"Cell {cell.id}: {fault}."
