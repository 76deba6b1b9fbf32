"""Gymnasium's environments other than Atari. Agents train on them alone, as they cannot be restored."""

import re
from typing import Any

import gymnasium
from gymnasium.spaces import Box, Discrete

from archive.errors import GoExploreError
from goexplore.names import suggestion
from goexplore.registration import LARGEST_SIZE, MAZE_LAYOUTS

TASKS = (
    f"goexplore/DeepSea-N-v0 and goexplore/Chain-N-v0 for N from 2 to {LARGEST_SIZE}, "
    f"and goexplore/Maze-N-v0 and goexplore/NoisyMaze-N-v0 for N from 1 to {MAZE_LAYOUTS}"
)


def is_other(name: str) -> bool:
    """Whether this was meant as such an id, and not as the name of an Atari game."""
    return not name.lower().startswith("ale/") and bool(re.search(r"/|-v[0-46-9]$", name) or name in gymnasium.registry)


def make_other(name: str, **options: Any) -> Any:
    if name not in gymnasium.registry:  # which also keeps `gymnasium.make` from importing a module that a file names
        hint = f" There are {TASKS}." if name.lower().startswith("goexplore/") else suggestion(name, gymnasium.registry)
        raise GoExploreError(f"Unknown environment {name!r:.80}.{hint}")
    try:
        env = gymnasium.make(name, **options)
    except (gymnasium.error.Error, ImportError) as error:
        raise GoExploreError(f"Cannot make {name}: {error}") from error
    for part, space, kinds, wanted in (
        ("actions", env.action_space, (Discrete,), "discrete ones"),
        ("observations", env.observation_space, (Box, Discrete), "an image, an array or a discrete value"),
    ):
        if not isinstance(space, kinds) or (isinstance(space, Discrete) and space.start):
            raise GoExploreError(f"The {part} of {name} are {space!s:.60}. These agents need {wanted}.")
    return env
