"""Reaching states by their actions alone: to rebuild their snapshots, and to check cells and records."""

import math
import random
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, count, islice, pairwise, repeat

from archive.memory import KEY_BYTES, Archive, Cell
from archive.trajectories import Actions, State, stops_along
from goexplore.cells import catalogue
from goexplore.cells.base import after, cell_at
from goexplore.envs.determinism import opening_steps
from goexplore.envs.observations import fingerprint
from goexplore.envs.simulator import Simulator, make_simulator, stock_simulator
from goexplore.envs.spec import EnvSpec
from goexplore.errors import GoExploreError
from goexplore.playback import RESET, PlayedStep, play, play_all
from goexplore.search.snapshots import SnapshotBudget
from goexplore.settings import ExploreSettings
from goexplore.units import format_score, scores_agree

_KEYS_COMPARED = 2000  # of a game's cells, whose snapshots need no rebuilding
_PAST_THE_END = PlayedStep(0, math.nan, math.nan, True)

_Step = tuple[float, bool, object]  # its reward, whether the episode ended, and its observation


def replay_states(simulator: Simulator, states: Iterable[State]) -> Iterator[tuple[State, float]]:
    """Brings the simulator to each state from reset, and yields the state with the score really made.

    No stored snapshot is used. Where trajectories part, the walk takes its own. The score is NaN for a state whose
    actions cannot all be played, as the episode ends before the last.
    """
    stops = stops_along(states)
    forks = [(segment, RESET, 0.0, False) for segment in stops if segment.parent is None]
    while forks:
        segment, snapshot, score, is_over = forks.pop()
        play_all(simulator, [], snapshot)
        # A damaged action must lead somewhere else, and not raise.
        actions = (each if isinstance(each, tuple) else each % simulator.controls.size for each in segment.actions)
        steps = chain(play(simulator, () if is_over else actions), repeat(_PAST_THE_END))
        reached = segment.start
        for length, target in stops[segment]:
            for step in islice(steps, max(length - reached, 0)):
                score += step.reward
                is_over = step.is_over
                snapshot = b""  # Segments that leave at one step share one snapshot.
            reached = length
            if isinstance(target, State):
                yield target, score
            else:
                snapshot = snapshot or simulator.snapshot()
                forks.append((target, snapshot, score, is_over))


class _Judge:
    """Tells whether the simulator is where a cell says that its actions lead."""

    def __init__(self, archive: Archive, settings: ExploreSettings, simulator: Simulator) -> None:
        params = catalogue.CellParams.of(archive.counters)
        self._simulator = simulator
        self._is_domain = settings.cells == "domain"
        self._cells = catalogue.make_cells(settings, params, archive.counters.parts, simulator)

    def fault_in(self, state: State, score: float, cell: Cell | None) -> str | None:
        if math.isnan(score):
            return "its episode ends before its actions do"
        if not scores_agree(score, state.score):
            return f"its actions score {score:g}, not {state.score:g}"
        if cell is None:
            return None
        reached = cell_at(self._simulator, after(self._cells, cell.features))
        if reached is None and self._is_domain:  # Release 1 kept a few such states, as at the end of a death.
            return None
        return None if reached and reached.key == cell.key[:KEY_BYTES] else "its actions lead to another cell"


def rebuild_snapshots(
    archive: Archive, settings: ExploreSettings, simulator: Simulator, budget: SnapshotBudget | None
) -> int:
    """Replace the snapshots that are damaged or come from another emulator. Returns how many there were.

    Refuses an archive that the environment or the cell function no longer fits.
    """
    judge = _Judge(archive, settings, simulator)

    def require_fit(state: State, score: float, cell: Cell | None) -> None:
        if fault := judge.fault_in(state, score, cell):
            subject = f"Cell {cell.id}" if cell else "A trajectory"
            if len(archive.cells) == 1 and not archive.counters.frames:  # nothing has been explored
                raise GoExploreError(
                    f"The first cell of {simulator.env_spec.id} is another in a new instance or after another reset.\n"
                    "A cell must not depend on anything that differs between instances or outlives a reset. Leave that "
                    "out of your cell function or of --set attributes, or use --cells observation."
                )
            raise GoExploreError(
                f"This run cannot go on. {subject}: {fault}. Nothing was changed.\n"
                "If its environment or its cell function was edited, undo that or start a new run. "
                "Otherwise `goexplore check` may tell why, and `inspect` names the versions used."
            )

    lost = {cell.state: cell for cell in archive.cells.values() if not simulator.is_intact(cell.state.snapshot)}
    starts = [rollout.start for rollout in archive.planned if not simulator.is_intact(rollout.start.snapshot)]
    records = list(archive.records.values()) if archive.counters.restoring else []
    for state, score in replay_states(simulator, [*lost, *starts, *records]):
        cell = lost.get(state)
        require_fit(state, score, cell)
        if state not in records:
            state.snapshot = simulator.snapshot()
        if budget and cell:
            budget.note(cell)
    if archive.counters.restoring:  # These are never stored, so rebuilding them is no news.
        return 0
    if settings.cells not in catalogue.KINDS:
        for cell in list(archive.cells.values())[:: math.ceil(len(archive.cells) / _KEYS_COMPARED)]:
            simulator.restore(cell.state.snapshot)
            require_fit(cell.state, cell.state.score, cell)
    archive.changes.cells.update(lost.values())
    return len(lost) + len(starts)


def check_cells(
    archive: Archive, env_spec: EnvSpec, settings: ExploreSettings, sample: int | None
) -> Iterator[str | None]:
    """For each cell, or for a random sample: what is wrong with it, if anything."""
    cells = list(archive.cells.values())
    if sample is not None and sample < len(cells):
        cells = random.Random().sample(cells, sample)
    env_spec = env_spec.but(restoring="replay")  # A faulty copy must not vouch for itself.
    simulator = catalogue.simulator_for(settings.cells, env_spec)
    restored = catalogue.simulator_for(settings.cells, env_spec) if env_spec.traits.stores_snapshots else None
    judge = _Judge(archive, settings, simulator)

    def fault_in_snapshot(cell: Cell, restored: Simulator) -> str | None:
        if not restored.is_intact(cell.state.snapshot):
            return "its snapshot is damaged or from another ale-py; `resume` rebuilds it"
        restored.restore(cell.state.snapshot)
        return None if restored.ram == simulator.ram else "its snapshot is not the state that its actions reach"

    owners = {cell.state: cell for cell in cells}
    for state, score in replay_states(simulator, owners):
        cell = owners[state]
        fault = judge.fault_in(state, score, cell) or (fault_in_snapshot(cell, restored) if restored else None)
        yield fault and f"Cell {cell.id}: {fault}."


def replay_records(archive: Archive, env_spec: EnvSpec) -> str | None:
    """Plays each from reset, and notes its verdict in the counters. Returns what went wrong, if anything did."""
    counters = archive.counters
    fault = None
    played: dict[Actions, list[_Step]] = {}  # one trajectory often holds several records
    for name, record in archive.records.items():
        if (actions := record.actions()) not in played:
            played[actions] = list(_outcomes(stock_simulator(env_spec), actions))
            counters.overhead_frames += len(played[actions]) * env_spec.frames_a_step
        steps = played[actions]
        is_true = len(steps) == record.length and scores_agree(sum(step[0] for step in steps), record.score)
        counters.replays[name] = record.score, record.length, is_true
        if not (is_true or fault):
            why = _explain(archive, env_spec, record, steps)
            fault = f"The best trajectory does not replay, so this run has no score to show.\n{why}"
    return fault


def _outcomes(simulator: Simulator, actions: Actions, start: bytes | None = None) -> Iterator[_Step]:
    for step in play(simulator, actions, start):
        yield step.reward, step.is_over, fingerprint(simulator.signature)


def _in_new_simulators(env_spec: EnvSpec, pieces: Sequence[Actions]) -> Iterator[_Step]:
    """Each piece goes on from a snapshot of the last, as in the search."""
    start = None
    for piece in pieces:
        simulator = make_simulator(env_spec)
        yield from _outcomes(simulator, piece, start)
        start = simulator.snapshot()


def _in_a_used_simulator(env_spec: EnvSpec, pieces: Sequence[Actions]) -> Iterator[_Step]:
    """It has played on since it took each piece's snapshot, so whatever a snapshot lacks is left over from that."""
    simulator = make_simulator(env_spec)
    starts = []
    for piece in pieces:
        starts.append(simulator.snapshot())
        play_all(simulator, piece)
    for piece, start in zip(pieces, starts, strict=True):
        yield from _outcomes(simulator, piece, start)


def _explain(archive: Archive, env_spec: EnvSpec, record: State, steps: list[_Step]) -> str:
    def first_difference(others: Iterator[_Step]) -> int | None:
        return next((step for step, one, other in zip(count(1), steps, others) if one != other), None)

    actions = record.actions()[: len(steps)]
    if step := first_difference(_outcomes(stock_simulator(env_spec), actions)):
        return (
            f"Two replays from reset part at step {step:,}. The environment has chance there that no seed controls, "
            "such as a new generator or the time. Draw it from self.np_random."
        )
    ends = record.lineage()
    pieces = [actions[first:last] for first, last in pairwise([0, *sorted(ends.values())])]
    step = first_difference(_in_new_simulators(env_spec, pieces))
    if not (step or opening_steps(env_spec)):  # Before a game's opening is over, no snapshot is exact.
        step = first_difference(_in_a_used_simulator(env_spec, pieces))
    if step:
        return (
            f"After a restore it goes another way at step {step:,}, so the snapshots miss part of the environment's "
            "state. Keep all of that in its attributes, or give it a get_state and a set_state that have it all."
        )
    scores = [0.0, *accumulate(step[0] for step in steps)]
    states = (cell.state for cell in archive.cells.values())
    on_the_way = [record, *(state for state in states if state.length <= ends.get(state.segment, -1))]
    step = min(
        state.length
        for state in on_the_way
        if state.length >= len(scores) or not scores_agree(scores[state.length], state.score)
    )
    return (
        f"By step {step:,} it has gone another way than in the search, and it ends with {format_score(scores[-1])}. "
        "The environment may differ between processes, as with a draw at import or a loop over a set of strings, "
        "or remember earlier episodes, or its code was edited."
    )
