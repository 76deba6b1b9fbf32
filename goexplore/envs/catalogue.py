"""The simulator for a recipe."""

from goexplore.envs.atari import Atari
from goexplore.envs.gym import GymSimulator
from goexplore.envs.spec import Recipe


def make_simulator(recipe: Recipe, shows: bool = False) -> Atari | GymSimulator:
    """One that `shows` has a true `rgb` after every step and every restore."""
    return Atari(recipe.id, restores_screen=shows) if recipe.is_atari else GymSimulator(recipe, shows=shows)
