"""The start-up check outside Atari: which is the best way back to a state that proves exact?"""

from contextlib import suppress
from typing import get_args

from archive.actions import Action
from archive.errors import GoExploreError
from goexplore.envs.general import General
from goexplore.envs.observations import fingerprint
from goexplore.envs.recipes import Recipe, Restoring

_STEPS = 1000  # enough to meet most time limits
_RESTORE_EVERY = 7

_Leg = tuple[bytes, list[tuple[Action, object]]]  # a snapshot, and what each action from there led to


def with_restoring(recipe: Recipe) -> tuple[Recipe, int]:
    """Also returns the frames that the checks took."""
    *copying, replaying = (recipe.model_copy(update={"restoring": way}) for way in get_args(Restoring))
    is_exact, frames = _check(replaying, _STEPS)
    if not is_exact:
        raise GoExploreError(
            f"{recipe.id} cannot be returned to: the same actions after reset(seed={recipe.seed}) went two ways. "
            "It must call super().reset(seed=seed), draw all chance from self.np_random, and forget past episodes."
        )
    for candidate in copying:
        with suppress(Exception):  # whatever cannot be copied raises its own kind
            is_exact, used = _check(candidate, _RESTORE_EVERY)
            frames += used
            if is_exact:
                return candidate, frames
    return replaying, frames


def _check(recipe: Recipe, leg_steps: int) -> tuple[bool, int]:
    original, copy = General(recipe), General(recipe)
    start = original.snapshot()
    legs: list[_Leg] = [(start, [])]
    for action, reward, is_over in original.wander(_STEPS):
        legs[-1][1].append((action, (reward, is_over, fingerprint(original.observation))))
        if is_over or len(legs[-1][1]) == leg_steps:
            legs.append((start if is_over else original.snapshot(), []))

    def repeats(snapshot: bytes, steps: list[tuple[Action, object]]) -> bool:
        copy.restore(snapshot)
        return all((*copy.step(action), fingerprint(copy.observation)) == outcome for action, outcome in steps)

    # Backwards, so that each snapshot lands in an environment that has been somewhere else.
    return all(repeats(*leg) for leg in reversed(legs)), original.frames + copy.frames
