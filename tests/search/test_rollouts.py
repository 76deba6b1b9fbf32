from itertools import repeat

import pytest

from goexplore.cells.catalogue import CellParams
from goexplore.envs.gym import GymSimulator
from goexplore.envs.observations import Survey
from goexplore.envs.spec import EnvSpec
from goexplore.search.rollouts import RolloutRequest, RolloutWorker
from goexplore.search.snapshots import RolloutStart
from goexplore.settings import ExploreSettings


class Witness:
    """An actor that notes which steps it is told were lost."""

    def actions(self, params, simulator, settings, rng):
        self.losses = []
        return repeat(0)

    def note(self, reward, identity, is_lost):
        self.losses.append(is_lost)

    def rollout(self):
        return self.losses


@pytest.mark.parametrize(
    ("env", "losses"), [("goexplore/Chain-4-v0", [False] * 13), ("goexplore/DeepSea-4-v0", [False] * 3 + [True])]
)
def test_an_explorer_learns_a_time_limit_as_a_truncation_and_a_true_end_as_a_loss(env, losses):
    env_spec = EnvSpec.of(env)
    simulator = GymSimulator(env_spec)
    start, parts = simulator.snapshot(), [part.model_dump() for part in Survey(simulator).parts]
    worker = RolloutWorker(env_spec, ExploreSettings(cells="observation"), parts, Witness)
    request = RolloutRequest(1, RolloutStart(start), None, {}, False, False, CellParams(None, None, ()))
    [result] = worker.run(request).results
    assert result.experience == losses
