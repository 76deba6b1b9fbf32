"""Reaching states by their actions alone: to rebuild their snapshots, and to check an archive."""

import random
from collections import defaultdict
from collections.abc import Iterable, Iterator

from archive.memory import Archive, Cell
from archive.trajectories import Segment, State
from goexplore.cells import catalogue
from goexplore.cells.base import DYING, KEY_BYTES
from goexplore.envs.simulator import Simulator
from goexplore.envs.spec import Recipe
from goexplore.errors import GoExploreError
from goexplore.settings import ExploreSettings
from goexplore.units import scores_agree


def replay_states(simulator: Simulator, states: Iterable[State]) -> Iterator[tuple[State, float]]:
    """Brings the simulator to each state from reset, and yields the state with the score really made.

    No stored snapshot is used. Where trajectories part, the walk takes its own.
    """
    stops: defaultdict[Segment, list[tuple[int, State | Segment]]] = defaultdict(list)
    roots = []
    for state in states:
        stop: tuple[int, State | Segment] = state.length, state
        segment = state.segment
        while True:
            is_known = segment in stops
            stops[segment].append(stop)
            if is_known:
                break
            if segment.parent is None:
                roots.append(segment)
                break
            stop, segment = (segment.start, segment), segment.parent

    forks: list[tuple[Segment, bytes | None, float]] = [(root, None, 0.0) for root in roots]
    while forks:
        segment, snapshot, score = forks.pop()
        if snapshot is None:
            simulator.reset()
        else:
            simulator.restore(snapshot)
        played = 0
        for length, target in sorted(stops[segment], key=lambda stop: stop[0]):
            for action in segment.actions[played : length - segment.start]:
                score += simulator.step(action if isinstance(action, tuple) else action % simulator.controls.size)[0]
            played = length - segment.start
            if isinstance(target, State):
                yield target, score
            else:
                forks.append((target, simulator.snapshot(), score))


def rebuild_snapshots(archive: Archive, simulator: Simulator) -> int:
    """Replace the snapshots that are damaged or come from another emulator. Returns how many there were."""
    cells = [cell for cell in archive.cells.values() if not simulator.is_intact(cell.state.snapshot)]
    starts = [rollout.start for rollout in archive.planned if not simulator.is_intact(rollout.start.snapshot)]
    for state, score in replay_states(simulator, [cell.state for cell in cells] + starts):
        if not scores_agree(score, state.score):
            raise GoExploreError(
                f"A snapshot cannot be rebuilt: its actions now score {score:g}, not {state.score:g}. "
                "The archive is damaged, or its environment has changed. `inspect` names the versions used."
            )
        state.snapshot = simulator.snapshot()
    if archive.counters.restoring:  # these are never stored, so rebuilding them is no news
        return 0
    archive.changes.cells.update(cells)
    return len(cells) + len(starts)


def check_cells(
    archive: Archive, recipe: Recipe, settings: ExploreSettings, sample: int | None
) -> Iterator[str | None]:
    """For each cell, or for a random sample: what is wrong with it, if anything."""
    cells = list(archive.cells.values())
    if sample is not None and sample < len(cells):
        cells = random.sample(cells, sample)
    recipe = recipe.model_copy(update={"restoring": "replay"})  # so that a faulty copy cannot vouch for itself
    simulator, restored = (catalogue.simulator_for(settings.cells, recipe) for _ in range(2))
    cell_params, parts = catalogue.CellParams.of(archive.counters), archive.counters.parts
    naming = catalogue.make_cells(settings, cell_params, parts, simulator)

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
