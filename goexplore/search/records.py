"""Playing a run's best trajectories again from reset, before their scores are shown."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, count, pairwise

from archive.memory import Archive
from archive.trajectories import Actions, State
from goexplore.envs.determinism import opening_steps
from goexplore.envs.observations import fingerprint
from goexplore.envs.simulator import Simulator, make_simulator, stock_simulator
from goexplore.envs.spec import EnvSpec
from goexplore.playback import play, play_all
from goexplore.units import format_score, scores_agree

_Step = tuple[float, bool, object]  # its reward, whether the episode ended, and its observation


def replay_records(archive: Archive, env_spec: EnvSpec) -> str | None:
    """Notes each verdict in the archive's counters. Returns what went wrong, if anything did."""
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
