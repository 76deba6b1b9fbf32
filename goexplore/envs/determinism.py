"""The start-up checks that a restored environment goes on exactly as the original did."""

import pickle
import random
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import get_args

from goexplore.envs.atari import NOOP, Atari
from goexplore.envs.controls import Action
from goexplore.envs.games import find_game
from goexplore.envs.generators import get_states
from goexplore.envs.gym import GymSimulator
from goexplore.envs.instance import findings_on
from goexplore.envs.observations import fingerprint
from goexplore.envs.pace import pace_of
from goexplore.envs.spec import EnvSpec, Restoring
from goexplore.errors import GoExploreError

_QUICK, _THOROUGH = (120, 10), (1500, 1)  # steps of a game, and steps between two restores
# In some releases of ALE these have faults that show late: at golf's second hole, and after some of the other's moves.
_SUSPECTS = ("miniature_golf", "tic_tac_toe_3d")

_Outcome = tuple[float, bool, bytes, int]

_GYM_STEPS = 1000  # enough to meet most time limits
_GYM_RESTORE_EVERY = 7
LARGEST_STATE = 16_000_000  # bytes. A larger one takes longer to copy than most episodes take to replay.


class InexactError(GoExploreError):
    """An environment does not repeat itself."""


def find_opening(env_spec: EnvSpec) -> tuple[int, int]:
    """The fewest opening NOOPs after which restoring is exact, and the frames that the check took.

    Some games set up in their first frames, and a snapshot from before that misses it.
    """
    return _find_opening(env_spec.id, **env_spec.kwargs) if env_spec.rom else (0, 0)


def opening_steps(env_spec: EnvSpec) -> int:
    """The steps after a reset before which no snapshot may be taken. A screen that lags needs one of its own."""
    return find_opening(env_spec)[0] + env_spec.traits.screen_lags


@cache
def _find_opening(env: str, **flavour: int) -> tuple[int, int]:
    original, copy = (Atari(env, restores_screen=False, max_pool=False, **flavour) for _ in range(2))
    for noops in (0, 1, 2):
        fault = _first_difference(original, copy, noops, *(_THOROUGH if find_game(env) in _SUSPECTS else _QUICK))
        if fault is None:
            return noops, original.frames + copy.frames
    raise InexactError(
        f"{env} cannot be used: after a restore, the emulator gives another {fault} for the same actions, "
        "so trajectories would not replay."
    )


def _first_difference(original: Atari, copy: Atari, noops: int, length: int, restore_every: int) -> str | None:
    def play(simulator: Atari, action: int) -> _Outcome:
        return *simulator.step(action), simulator.ram, zlib.crc32(simulator.grey.data)

    original.reset()
    for _ in range(noops):
        original.step(NOOP)
    rng = random.Random(0)
    legs: list[tuple[bytes, list[tuple[int, _Outcome]]]] = []
    for step in range(length):
        if step % restore_every == 0:
            legs.append((original.snapshot(), []))
        action = rng.randrange(original.controls.size)
        outcome = play(original, action)
        legs[-1][1].append((action, outcome))
        if outcome[1]:
            break

    # Backwards, so that each snapshot lands in an emulator that has been somewhere else.
    for snapshot, steps in reversed(legs):
        copy.restore(snapshot)
        for action, expected in steps:
            for name, was, now in zip(("reward", "ending", "RAM", "screen"), expected, play(copy, action), strict=True):
                if was != now:
                    return name
    return None


_Steps = list[tuple[Action, object]]  # each action, and what it led to


def outcome_of(simulator: GymSimulator, action: Action) -> object:
    """Equal only if the step went the same way."""
    return *simulator.step(action), fingerprint(simulator.observation)


def with_restoring(env_spec: EnvSpec) -> tuple[EnvSpec, int]:
    """The spec with the quickest way of returning that is exact, and the frames that the checks took."""
    env_spec = env_spec.but(restoring="replay", remakes=False)
    findings, key = findings_on(env_spec), ("restoring", repr(env_spec))
    found: tuple[EnvSpec, int] = findings.get(key) or findings.setdefault(key, _find_restoring(env_spec))
    return found


def _find_restoring(env_spec: EnvSpec) -> tuple[EnvSpec, int]:
    check = _Check()
    env_spec = check.repeatable(env_spec)
    for way in get_args(Restoring)[:-1]:
        with suppress(Exception):  # whatever cannot be copied raises its own kind
            candidate = with_first_state(env_spec.but(restoring=way))
            if len(candidate.first_state) <= LARGEST_STATE and check.restores(candidate):
                return candidate, check.frames
    return env_spec, check.frames


def with_first_state(env_spec: EnvSpec) -> EnvSpec:
    if env_spec.traits.stores_snapshots or env_spec.restoring == "replay":
        return env_spec
    return env_spec.but(first_state=GymSimulator(env_spec).pickled_state())


class _Check:
    """It has one environment open at a time, as some simulators allow no more."""

    def __init__(self) -> None:
        self.frames = 0

    def repeatable(self, env_spec: EnvSpec) -> EnvSpec:
        """Says why, if the same actions after a reset do not give the same steps."""
        episodes = [steps for _, steps in self._record(env_spec, _GYM_STEPS)]
        # Backwards, so that each episode follows others than it did.
        if self._first_difference(GymSimulator(env_spec), reversed(episodes)) is None:
            return env_spec
        anew = env_spec.but(remakes=True)
        episodes = [steps for _, steps in self._record(anew, _GYM_STEPS)]
        if (step := self._first_difference(GymSimulator(anew), episodes)) is None:
            return anew
        raise InexactError(
            f"{env_spec.id} cannot be returned to: the same actions after reset(seed={env_spec.seed}) "
            f"went two ways at step {step}.\n{_likely_cause(anew)} "
            "Or use `run --return policy`, which restores nothing."
        )

    def restores(self, env_spec: EnvSpec) -> bool:
        legs, copy = self._record(env_spec, _GYM_RESTORE_EVERY), GymSimulator(env_spec)
        copy.reset(env_spec.seed + 1)  # a snapshot must bring all that a seed decides
        for snapshot, steps in reversed(legs):
            copy.restore(snapshot)
            if self._difference(copy, steps):
                return False
        return True

    def _record(self, env_spec: EnvSpec, leg_steps: int) -> list[tuple[bytes, _Steps]]:
        """Random play in legs, each with a snapshot of its start. An episode's end is also a leg's."""
        simulator = GymSimulator(env_spec)
        legs: list[tuple[bytes, _Steps]] = [(start := simulator.snapshot(), [])]
        for action, reward, is_over in simulator.wander(pace_of(env_spec).steps_to_verify(_GYM_STEPS)):
            legs[-1][1].append((action, (reward, is_over, fingerprint(simulator.observation))))
            if is_over or len(legs[-1][1]) == leg_steps:
                legs.append((start if is_over else simulator.snapshot(), []))
        self.frames += simulator.frames
        return legs

    def _first_difference(self, simulator: GymSimulator, episodes: Iterable[_Steps]) -> int | None:
        for steps in episodes:
            simulator.reset()
            if step := self._difference(simulator, steps):
                return step
        return None

    def _difference(self, simulator: GymSimulator, steps: _Steps) -> int | None:
        """The first step, from 1, that goes another way."""
        for step, (action, outcome) in enumerate(steps, start=1):
            self.frames += 1
            if not simulator.allows(action) or outcome_of(simulator, action) != outcome:
                return step
        return None


def _likely_cause(env_spec: EnvSpec) -> str:
    simulator, states = GymSimulator(env_spec), []
    for _ in range(2):
        simulator.reset()
        states.append(
            {
                name: pickle.dumps(get_states(found))
                for name, found in simulator.instance.generators.by_attribute().items()
            }
        )
    for name in (name for name in states[0] if states[0][name] != states[1].get(name)):
        return f"Its reset makes the generator in self.{name} without the seed. Pass it on, or use self.np_random."
    return (
        "It depends on something that no seed controls: the time, a new generator, a draw in __init__, or what other "
        "instances did. Draw all chance from self.np_random, after super().reset(seed=seed)."
    )
