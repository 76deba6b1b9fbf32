from itertools import repeat

import pytest

from goexplore.cells.catalogue import Lens
from goexplore.envs.general import General
from goexplore.envs.observations import find_parts
from goexplore.envs.recipes import Recipe
from goexplore.search.rollouts import Order, Scout
from goexplore.settings import ExploreSettings


class Witness:
    """A pilot that notes which steps it is told were lost."""

    def actions(self, briefing, simulator, rng):
        self.losses = []
        return repeat(0)

    def note(self, reward, identity, is_lost):
        self.losses.append(is_lost)

    def diary(self):
        return self.losses


@pytest.mark.parametrize(
    ("env", "losses"), [("goexplore/Chain-4-v0", [False] * 13), ("goexplore/DeepSea-4-v0", [False] * 3 + [True])]
)
def test_an_explorer_learns_a_time_limit_as_a_cut_and_a_true_end_as_a_loss(env, losses):
    recipe = Recipe.of(env)
    simulator = General(recipe)
    start, parts = simulator.snapshot(), [part.model_dump() for part in find_parts(simulator)]
    scout = Scout(recipe, ExploreSettings(cells="observation"), parts, Witness)
    assert scout.explore(Order(1, start, False, Lens(None, None, ()))).diary == losses
