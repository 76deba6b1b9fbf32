import pytest

from goexplore.demonstrations import Demonstration
from goexplore.envs.gym import GymSimulator
from robustify.demos.preparation import cut_loops, is_lucky, set_conditions
from robustify.settings import RobustifySettings

LEFT, DOWN, RIGHT, UP = range(4)
WAY = [DOWN, DOWN, RIGHT, RIGHT, DOWN, RIGHT]


def on_the_lake(actions, seed=0, **kwargs):
    demonstration = Demonstration("FrozenLake-v1", bytes(actions), 1, "", kwargs, seed)
    return GymSimulator(demonstration.recipe), demonstration


@pytest.mark.parametrize(("frames", "left"), [(1000, WAY), (0, None)])
def test_loops_and_wasted_steps_are_cut_within_a_budget(frames, left):
    wandering = [UP, RIGHT, LEFT, DOWN, LEFT, *WAY[1:3], LEFT, RIGHT, *WAY[3:]]
    assert list(cut_loops(*on_the_lake(wandering, is_slippery=False), frames).actions) == (left or wandering)


@pytest.mark.parametrize("is_slippery", [False, True])
def test_only_a_way_over_slippery_ice_is_lucky(is_slippery):
    simulator, demonstration = on_the_lake(WAY, is_slippery=is_slippery)
    conditions = set_conditions(simulator, demonstration.recipe, demonstration, RobustifySettings())
    assert (conditions.pass_mark, conditions.new_seeds) == (0.75, True)
    assert is_lucky(simulator, demonstration, conditions) == is_slippery
