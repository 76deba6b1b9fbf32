"""The start-up checks that a restored environment goes on exactly as the original did.

Each records random play in legs, and then plays every leg again from a snapshot of its start.
"""

import pickle
import random
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple, get_args

from goexplore.envs.atari import NOOP, Atari
from goexplore.envs.controls import Action
from goexplore.envs.generators import get_states
from goexplore.envs.gym import GymSimulator
from goexplore.envs.instance import findings_on
from goexplore.envs.observations import fingerprint
from goexplore.envs.pace import pace_of
from goexplore.envs.simulator import Simulator
from goexplore.envs.snapshots import UnavailableError
from goexplore.envs.spec import EnvSpec, Restoring
from goexplore.errors import GoExploreError

# The steps of a game's check, and those of each of its legs.
_QUICK = 120, 10
_THOROUGH = 1500, 1
# In some releases of ALE these have faults that show late: at golf's second hole, and after some of the other's moves.
_SUSPECTS = ("miniature_golf", "tic_tac_toe_3d")

_GYM_STEPS = 1000  # enough to meet most time limits
_GYM_LEG_STEPS = 7
_LARGEST_STATE = 16_000_000  # bytes. A larger one takes longer to copy than most episodes take to replay.

_OPENING_STEPS = 100  # of an episode, for the checks that look at only one
_CHANCES_COMPARED = 4

_Play = Iterable[tuple[Action, float, bool]]  # each action, its reward, and whether it ended the episode
_Steps = list[tuple[Action, object]]  # each action, and its outcome
_Legs = list[tuple[bytes, _Steps]]


class InexactError(GoExploreError):
    """An environment does not repeat itself."""


def find_opening(env_spec: EnvSpec) -> tuple[int, int]:
    """The fewest opening NOOPs after which restoring is exact, and the frames that the check took.

    Some games set up in their first frames, and a snapshot from before that misses it.
    """
    return _find_opening(env_spec.rom, **env_spec.kwargs) if env_spec.rom else (0, 0)


def opening_steps(env_spec: EnvSpec) -> int:
    """The steps after a reset before which no snapshot may be taken. A screen that lags needs one of its own."""
    return find_opening(env_spec)[0] + env_spec.traits.screen_lags


@cache
def _find_opening(rom: str, **flavour: Any) -> tuple[int, int]:
    original = Atari(rom, **flavour)
    copy = Atari(rom, **flavour)
    steps, leg_steps = _THOROUGH if rom in _SUSPECTS else _QUICK
    for noops in range(3):
        original.reset()
        for _ in range(noops):
            original.step(NOOP)
        actions = map(random.Random(0).randrange, [original.controls.size] * steps)
        play = _until_over((action, *original.step(action)) for action in actions)
        if not _first_difference(copy, _record(original, play, leg_steps)):
            return noops, original.frames + copy.frames
    raise InexactError(
        f"{original.env_spec.id} cannot be used: after a restore, the emulator goes another way for the same actions, "
        "so trajectories would not replay."
    )


class Returning(NamedTuple):
    env_spec: EnvSpec  # with the quickest way of returning that is exact
    frames: int  # that the checks took
    rejected: dict[str, str]  # why, for each quicker way


def find_returning(env_spec: EnvSpec) -> Returning:
    env_spec = env_spec.but(restoring="replay", remakes=False)
    findings = findings_on(env_spec)
    key = "restoring", repr(env_spec)
    found: Returning = findings.get(key) or findings.setdefault(key, _find_returning(env_spec))
    return found


def with_first_state(env_spec: EnvSpec) -> EnvSpec:
    if env_spec.traits.stores_snapshots or env_spec.restoring == "replay":
        return env_spec
    return env_spec.but(first_state=GymSimulator(env_spec).pickled_state())


def _find_returning(env_spec: EnvSpec) -> Returning:
    frames = 0

    def first_difference(candidate: EnvSpec, leg_steps: int = 0) -> int:
        nonlocal frames
        simulator = GymSimulator(candidate)
        legs = _record(simulator, simulator.wander(pace_of(candidate).steps_to_verify(_GYM_STEPS)), leg_steps)
        frames += simulator.frames
        del simulator  # as some environments can be open only once
        simulator = GymSimulator(candidate)
        if leg_steps:
            simulator.reset(candidate.seed + 1)  # a snapshot must bring all that a seed decides
        step = _first_difference(simulator, legs)
        frames += simulator.frames
        return step

    if first_difference(env_spec):
        env_spec = env_spec.but(remakes=True)
        if step := first_difference(env_spec):
            raise InexactError(
                f"{env_spec.id} cannot be returned to: the same actions after reset(seed={env_spec.seed}) "
                f"went two ways at step {step}.\n{_likely_cause(env_spec)} "
                "Or use `run --return policy`, which restores nothing."
            )
    rejected = {}
    for way in get_args(Restoring)[:-1]:
        try:
            candidate = with_first_state(env_spec.but(restoring=way))
            if (size := len(candidate.first_state)) > _LARGEST_STATE:
                rejected[way] = f"a state takes {size:,} bytes, which is slower to copy than to replay"
            elif step := first_difference(candidate, _GYM_LEG_STEPS):
                rejected[way] = f"it lacks some of the state, as play went another way at step {step} after a restore"
            else:
                return Returning(candidate, frames, rejected)
        except UnavailableError as error:
            rejected[way] = str(error)
        except Exception as error:  # Whatever cannot be copied raises its own kind.
            rejected[way] = f"it raised {type(error).__name__}: {str(error).partition(chr(10))[0]:.200}"
    return Returning(env_spec, frames, rejected)


def _likely_cause(env_spec: EnvSpec) -> str:
    simulator = GymSimulator(env_spec)

    def states_after_reset() -> dict[str, bytes]:
        simulator.reset()
        generators = simulator.instance.generators.by_attribute()
        return {name: pickle.dumps(get_states(found)) for name, found in generators.items()}

    for name, _ in sorted(states_after_reset().items() - states_after_reset().items()):
        return f"Its reset makes the generator in self.{name} without the seed. Pass it on, or use self.np_random."
    return (
        "It depends on something that no seed controls: the time, a new generator, a draw in __init__, or what other "
        "instances did. Draw all chance from self.np_random, after super().reset(seed=seed)."
    )


def seeds_all_its_generators(simulator: GymSimulator) -> bool:
    """Whether an episode opens alike, whatever chance the generators have that its reset does not seed."""
    simulator.reset()
    start = fingerprint(simulator.observation)
    _, steps = _record(simulator, first_episode(simulator))[0]
    seed = simulator.env_spec.seed
    for chance in range(_CHANCES_COMPARED):
        simulator.reset(seed, seed + 1 + chance)
        if fingerprint(simulator.observation) != start or _difference(simulator, steps):
            return False
    return True


def first_episode(simulator: GymSimulator) -> _Play:
    """The opening of one, in random play."""
    return _until_over(simulator.wander(pace_of(simulator.env_spec).steps_to_verify(_OPENING_STEPS)))


def _until_over(play: _Play) -> _Play:
    for action, reward, is_over in play:
        yield action, reward, is_over
        if is_over:
            return


def _record(simulator: Simulator, play: _Play, leg_steps: int = 0) -> _Legs:
    """A leg ends with its episode, or after `leg_steps`, if there are any."""
    start = simulator.snapshot()
    steps: _Steps = []
    legs = [(start, steps)]
    for action, reward, is_over in play:
        steps.append((action, _outcome(simulator, reward, is_over)))
        if is_over or len(steps) == leg_steps:
            steps = []
            legs.append((start if is_over else simulator.snapshot(), steps))
    return legs


def _first_difference(simulator: Simulator, legs: _Legs) -> int:
    """Backwards, so that each snapshot lands in an environment that has been somewhere else."""
    for snapshot, steps in reversed(legs):
        simulator.restore(snapshot)
        if step := _difference(simulator, steps):
            return step
    return 0


def _difference(simulator: Simulator, steps: _Steps) -> int:
    """The first step, from 1, that goes another way. It is 0 if none does."""
    for step, (action, outcome) in enumerate(steps, start=1):
        if not simulator.allows(action) or _outcome(simulator, *simulator.step(action)) != outcome:
            return step
    return 0


def _outcome(simulator: Simulator, reward: float, is_over: bool) -> object:
    """Equal only if the step went the same way."""
    sight = (simulator.ram, simulator.grey) if isinstance(simulator, Atari) else simulator.observation
    return reward, is_over, fingerprint(sight)
