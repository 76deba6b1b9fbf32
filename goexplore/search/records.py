"""Playing a run's best trajectories again from reset, before their scores are shown."""

from collections.abc import Iterator
from itertools import accumulate, count

from archive.memory import Archive
from archive.trajectories import Actions, State
from goexplore.demonstrations import stock_simulator
from goexplore.envs.observations import fingerprint
from goexplore.envs.simulator import Simulator, make_simulator
from goexplore.envs.spec import EnvSpec
from goexplore.units import format_score, scores_agree

_Step = tuple[float, bool, object]  # its reward, whether the episode ended, and its observation


def replay_records(archive: Archive, env_spec: EnvSpec) -> str | None:
    """Notes each verdict in the archive's counters. Returns what went wrong, if anything did."""
    fault, counters = None, archive.counters
    played: dict[Actions, list[_Step]] = {}  # one trajectory often holds several records
    for name, record in archive.records.items():
        if (actions := record.actions()) not in played:
            played[actions] = list(_play(stock_simulator(env_spec), record))
            counters.overhead_frames += len(played[actions]) * env_spec.frames_a_step
        steps = played[actions]
        is_true = len(steps) == record.length and scores_agree(sum(step[0] for step in steps), record.score)
        counters.replays[name] = record.score, record.length, is_true
        if not (is_true or fault):
            why = _explain(archive, env_spec, record, steps)
            fault = f"The best trajectory does not replay, so this run has no score to show.\n{why}"
    return fault


def _play(simulator: Simulator, record: State, restoring_at: frozenset[int] = frozenset()) -> Iterator[_Step]:
    """At these steps it goes on in another simulator, from a snapshot, as the search did."""
    for step, action in enumerate(record.actions()):
        if step in restoring_at:
            snapshot, simulator = simulator.snapshot(), make_simulator(simulator.env_spec)
            simulator.restore(snapshot)
        reward, is_over = simulator.step(action)
        yield reward, is_over, fingerprint(simulator.ram if simulator.env_spec.is_atari else simulator.observation)
        if is_over:
            return


def _play_after_itself(simulator: Simulator, record: State, restoring_at: frozenset[int]) -> Iterator[_Step]:
    """From snapshots, in a simulator that has since played on. What a snapshot lacks is then left over from that."""
    snapshots = {}
    for step, action in enumerate(record.actions()):
        if step in restoring_at:
            snapshots[step] = simulator.snapshot()
        if simulator.step(action)[1]:
            break
    for step, action in enumerate(record.actions()):
        if step in snapshots:
            simulator.restore(snapshots[step])
        reward, is_over = simulator.step(action)
        yield reward, is_over, fingerprint(simulator.ram if simulator.env_spec.is_atari else simulator.observation)
        if is_over:
            return


def _explain(archive: Archive, env_spec: EnvSpec, record: State, steps: list[_Step]) -> str:
    def first_difference(others: Iterator[_Step]) -> int | None:
        return next((step for step, one, other in zip(count(1), steps, others) if one != other), None)

    if step := first_difference(_play(stock_simulator(env_spec), record)):
        return (
            f"Two replays from reset part at step {step:,}. The environment has chance there that no seed controls, "
            "such as a new generator or the time. Draw it from self.np_random."
        )
    ends = record.lineage()
    restores = frozenset(ends.values()) - {record.length}
    step = first_difference(_play(make_simulator(env_spec), record, restores))
    if not (step or env_spec.is_atari):  # a game's snapshot is exact only after its opening
        step = first_difference(_play_after_itself(make_simulator(env_spec), record, restores | {0}))
    if step:
        return (
            f"After a restore it goes another way at step {step:,}, so the snapshots miss part of the environment's "
            "state. Keep all of that in its attributes, or give it a get_state and a set_state that have it all."
        )
    scores = [0.0, *accumulate(step[0] for step in steps)]
    known = [
        record,
        *(cell.state for cell in archive.cells.values() if cell.state.length <= ends.get(cell.state.segment, -1)),
    ]
    step = min(
        each.length for each in known if each.length >= len(scores) or not scores_agree(scores[each.length], each.score)
    )
    return (
        f"By step {step:,} it has gone another way than in the search, and it ends with {format_score(scores[-1])}. "
        "The environment may differ between processes, as with a draw at import or a loop over a set of strings, "
        "or remember earlier episodes, or its code was edited."
    )
