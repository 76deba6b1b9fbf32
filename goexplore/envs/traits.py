"""How Atari differs from other environments, in one table. It imports no emulator, so `inspect` stays quick."""

from typing import NamedTuple


class Traits(NamedTuple):
    """The values here are those of any Gymnasium environment, and `ATARI` has those of the games."""

    frames_a_step: int = 1
    has_wide_pixels: bool = False  # Its screen has a few colours, in pixels that are twice as wide as they are high.
    screen_lags: bool = False  # Only a step draws the screen, which shows points one step after they were paid.
    seed_matters: bool = True  # The seed of a reset decides the start. Otherwise random no-ops vary it.
    stores_snapshots: bool = False  # They are small and safe to load, so each cell's is stored and none is budgeted.
    is_user_code: bool = True  # It may raise, import modules or draw from the global generators, so it is examined.
    pays_in_points: bool = False  # Rewards come seldom, in fixed amounts of any size, and so mark the way.
    has_quick_steps: bool = True  # Stepping costs less than sending the step to another process.
    holds_actions: bool = False  # One step changes too little to be worth trying alone, so explorers hold actions.


ATARI = Traits(
    frames_a_step=4,
    has_wide_pixels=True,
    screen_lags=True,
    seed_matters=False,
    stores_snapshots=True,
    is_user_code=False,
    pays_in_points=True,
    has_quick_steps=False,
    holds_actions=True,
)
_OTHERS = Traits()


def traits_of(env: str) -> Traits:
    """Of an id as jobs store it."""
    return ATARI if env.startswith("ALE/") else _OTHERS
