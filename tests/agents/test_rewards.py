"""An agent learns the same whatever the unit of its task's rewards."""

import gymnasium
import numpy as np
import pytest
import torch

import goexplore
from goexplore import GoExploreError
from goexplore.agents.agent import Agent
from goexplore.agents.catalogue import AGENTS
from goexplore.agents.learners.off_policy import ReplayBuffer
from goexplore.agents.normalization import RewardUnit
from goexplore.agents.settings import TrainSettings
from goexplore.agents.spaces import Observation, RolloutBatch, Spaces
from goexplore.envs.spec import EnvSpec
from goexplore.training.returning.settings import ReturnSettings
from robustify.settings import RobustifySettings
from tests.agents.test_contract import CONTINUOUS, PIXELS, SMALL, VECTORS, task_for
from tests.playing import agent_for, rollouts

pytestmark = pytest.mark.filterwarnings("ignore:.* ignores the setting")


class Thermostat(gymnasium.Env):
    """Each degree by which the setting misses the wish costs `price`. Random play misses by 1.25 a step."""

    observation_space = action_space = gymnasium.spaces.Discrete(4)

    def __init__(self, price):
        self.price = price

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        self.wish = int(self.np_random.integers(4))
        return self.wish, {}

    def step(self, action):
        cost = self.price * abs(int(action) - self.wish)
        self.steps += 1
        self.wish = int(self.np_random.integers(4))
        return self.wish, -cost, False, self.steps == 20, {}


@pytest.mark.parametrize(
    ("rewards", "points"),
    [
        ([0] * 100, 1),
        ([-3] * 100, 30),
        ([3] * 100, 30),
        ([0] * 99 + [7], 7),
        ([0] * 99 + [-7], 7),
        ([-0.001] * 99 + [7], 7),
        ([-1] * 90 + [-121] * 10, 40),  # the roots have a mean of 2
    ],
    ids=["nothing", "steady costs", "steady gains", "prize", "rare penalty", "prize after costs", "cliff"],
)
def test_the_unit_of_each_kind_of_task(rewards, points):
    unit = RewardUnit(is_hopeful=False)
    for part in torch.tensor(rewards, dtype=torch.float32).split(30):
        unit.add(part, dones=torch.zeros_like(part))
    assert unit.points == pytest.approx(points)


def test_the_unit_is_no_more_than_a_short_episode_pays():
    unit = RewardUnit(is_hopeful=False)
    unit.add(torch.full((6,), -4.0), dones=torch.tensor([False, False, True] * 2))
    assert unit.points == pytest.approx(12)


def test_a_hopeful_agent_makes_little_of_a_steady_cost_until_it_has_played_for_long():
    unit = RewardUnit(is_hopeful=True)
    found = []
    for steps in (2000, 18_000, 380_000):
        unit.add(torch.full((steps,), -1.0), dones=torch.zeros(steps))
        found.append(unit.points)
    assert found == pytest.approx([1000, 100, 10])


def test_replayed_rewards_are_in_the_unit_of_the_moment_and_bonuses_as_they_were_paid():
    replay = ReplayBuffer(Spaces("vector", (1, 1), 2), 100, gamma=0.5, n_steps=2)
    zeros = torch.zeros(2, 2)  # [steps, envs]
    obs = Observation(zeros[..., None, None], zeros)
    batch = RolloutBatch(obs, zeros, torch.tensor([[8.0, 0], [16, 0]]), zeros[..., None], zeros > 0, zeros > 0)
    replay.add(batch._replace(bonuses=torch.tensor([[1.0, 100], [4, 0]])))
    for unit, returns in ((1, [0, 19, 20, 100]), (4, [0, 7, 8, 100])):
        samples = replay.read(torch.arange(4), unit)
        assert sorted(samples.returns.tolist()) == returns


@pytest.mark.parametrize(
    "mix",
    [{"agent": name} for name in AGENTS] + [{"agent": name, "bonus": "count"} for name in ("dqn", "psrl", "rlsvi")],
    ids=lambda mix: "+".join(mix.values()),
)
def test_it_makes_the_same_updates_with_rewards_1024_times_as_large(mix):
    spec, settings, agent = agent_for(task_for(mix["agent"], [VECTORS, PIXELS]), mix | SMALL)
    other = Agent(spec.spaces, settings, torch.device("cpu"))
    rng = np.random.default_rng(0)
    for size, batch in zip((0, 0.01, 5), rollouts(spec, settings, agent), strict=False):
        rewards = size * rng.standard_normal(batch.rewards.shape, np.float32)
        agent.learn(batch._replace(rewards=rewards))
        other.learn(batch._replace(rewards=1024 * rewards))
    torch.testing.assert_close(other.network.state_dict(), agent.network.state_dict(), rtol=0, atol=0)
    assert other.measures().get("return/extrinsic", 0) == 1024 * agent.measures().get("return/extrinsic", 0)


def test_entropy_keeps_its_worth_in_points_when_sac_finds_a_prize():
    spec, settings, agent = agent_for(CONTINUOUS, SMALL | {"agent": "sac", "learning_rate": 1e-9})
    batch = next(rollouts(spec, settings, agent))
    rewards = np.full_like(batch.rewards, -1)
    agent.learn(batch._replace(rewards=rewards))  # the unit is 10
    rewards[0, 0] = 1000
    agent.learn(batch._replace(rewards=rewards))
    assert agent.measures()["policy/temperature"] == pytest.approx(10 / 1000)


@pytest.mark.parametrize(("agent", "price"), [("ppo", 1e4), ("dqn", 1e-5)])
def test_it_learns_from_huge_or_tiny_costs(agent, price, tmp_path, seed):
    settings = {"agent": agent, "env.price": price, "num_envs": 8}
    goexplore.train(f"{__file__}:Thermostat", out=tmp_path, frames="8k", seed=seed, workers=0, settings=settings)
    assert goexplore.evaluate(tmp_path, episodes=10, workers=0, trust=True)["mean"] > -8 * price  # random: -25


def test_rewards_that_already_have_a_known_size_are_left_alone():
    outside_atari = [kind.parse_for(EnvSpec(id="CartPole-v1"), {}) for kind in (RobustifySettings, ReturnSettings)]
    assert [each.normalise_rewards for each in (TrainSettings.parse({}), *outside_atari)] == [False] * 3


def test_a_reward_that_overflows_is_not_blamed_on_training():
    spec, settings, agent = agent_for(VECTORS, SMALL)
    batch = next(rollouts(spec, settings, agent))
    with pytest.raises(GoExploreError, match="reward is too large"):
        agent.learn(batch._replace(rewards=batch.rewards + np.inf))


def test_an_explorer_finds_the_unit_from_rewards_that_are_not_clipped(tmp_path):
    settings = {"env.price": 1000, "batch_size": 2}
    goexplore.run(f"{__file__}:Thermostat", explorer="ppo", out=tmp_path, frames=300, workers=0, settings=settings)
    _, rows = goexplore.query(tmp_path, "SELECT value FROM measures WHERE name = 'rewards/unit'")
    assert rows[-1][0] > 1000
