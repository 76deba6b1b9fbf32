"""The simulator for a recipe."""

from goexplore.envs.atari import Atari
from goexplore.envs.general import General
from goexplore.envs.recipes import Recipe


def make_simulator(recipe: Recipe, shows: bool = False) -> Atari | General:
    """One that `shows` has a true `rgb` after every step and every restore."""
    return Atari(recipe.id, restores_screen=shows) if recipe.is_atari else General(recipe, shows=shows)
