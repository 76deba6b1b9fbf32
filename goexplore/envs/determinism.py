"""The start-up checks that a restored environment goes on exactly as the original did."""

import random
import zlib
from contextlib import suppress
from typing import get_args

from archive.trajectories import Action
from goexplore.envs.atari import NOOP, Atari
from goexplore.envs.gym import GymSimulator
from goexplore.envs.observations import fingerprint
from goexplore.envs.spec import Recipe, Restoring, find_game
from goexplore.errors import GoExploreError

_STEPS = 120
_RESTORE_EVERY = 10

# Faults that show too late for a quick check: from golf's second hole, and after some of the other's moves.
_LATE_FAULTS = {"miniature_golf": "reward", "tic_tac_toe_3d": "RAM"}

_Outcome = tuple[float, bool, bytes, int]

_GYM_STEPS = 1000  # enough to meet most time limits
_GYM_RESTORE_EVERY = 7


def find_opening(env: str) -> tuple[int, int]:
    """The fewest opening NOOPs after which restoring is exact, and the frames that the check took.

    Some games set up in their first frames, and a snapshot from before that misses it.
    """
    original, copy = Atari(env), Atari(env)
    for noops in (0, 1, 2):
        fault = _LATE_FAULTS.get(find_game(env)) or _first_difference(original, copy, noops)
        if fault is None:
            return noops, original.frames + copy.frames
    raise GoExploreError(
        f"{env} cannot be used: after a restore, the emulator gives another {fault} for the same actions, "
        "so trajectories would not replay."
    )


def _first_difference(original: Atari, copy: Atari, noops: int) -> str | None:
    def play(simulator: Atari, action: int) -> _Outcome:
        return *simulator.step(action), simulator.ram, zlib.crc32(simulator.grey.data)

    original.reset()
    for _ in range(noops):
        original.step(NOOP)
    rng = random.Random(0)
    legs: list[tuple[bytes, list[tuple[int, _Outcome]]]] = []
    for step in range(_STEPS):
        if step % _RESTORE_EVERY == 0:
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


_Leg = tuple[bytes, list[tuple[Action, object]]]  # a snapshot, and what each action from there led to


def with_restoring(recipe: Recipe) -> tuple[Recipe, int]:
    """Also returns the frames that the checks took."""
    *copying, replaying = (recipe.model_copy(update={"restoring": way}) for way in get_args(Restoring))
    is_exact, frames = _check(replaying, _GYM_STEPS)
    if not is_exact:
        raise GoExploreError(
            f"{recipe.id} cannot be returned to: the same actions after reset(seed={recipe.seed}) went two ways. "
            "It must call super().reset(seed=seed), draw all chance from self.np_random, and forget past episodes."
        )
    for candidate in copying:
        with suppress(Exception):  # whatever cannot be copied raises its own kind
            is_exact, used = _check(candidate, _GYM_RESTORE_EVERY)
            frames += used
            if is_exact:
                return candidate, frames
    return replaying, frames


def _check(recipe: Recipe, leg_steps: int) -> tuple[bool, int]:
    original, copy = GymSimulator(recipe), GymSimulator(recipe)
    start = original.snapshot()
    legs: list[_Leg] = [(start, [])]
    for action, reward, is_over in original.wander(_GYM_STEPS):
        legs[-1][1].append((action, (reward, is_over, fingerprint(original.observation))))
        if is_over or len(legs[-1][1]) == leg_steps:
            legs.append((start if is_over else original.snapshot(), []))

    def repeats(snapshot: bytes, steps: list[tuple[Action, object]]) -> bool:
        copy.restore(snapshot)
        return all((*copy.step(action), fingerprint(copy.observation)) == outcome for action, outcome in steps)

    # Backwards, so that each snapshot lands in an environment that has been somewhere else.
    return all(repeats(*leg) for leg in reversed(legs)), original.frames + copy.frames
