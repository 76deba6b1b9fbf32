"""A masked action is never taken. The environment here raises if one is."""

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

import goexplore
from goexplore.agents.catalogue import all_agents
from goexplore.agents.learners.off_policy import ReplayBuffer
from goexplore.agents.networks import as_tensors
from goexplore.agents.spaces import Observation, RolloutBatch, Spaces
from goexplore.envs.controls import Controls
from goexplore.envs.gym import GymSimulator
from goexplore.envs.masks import ActionMask
from goexplore.envs.spec import EnvSpec

pytestmark = pytest.mark.usefixtures("workers_in_process", "short_checks")

ORDER = [3, 0, 4, 1, 2]


class Shelf(gymnasium.Env):
    """Each item can be taken once, and pays if it is taken in its turn."""

    action_space = spaces.Discrete(5)

    def __init__(self, where="info"):
        self.where, items = where, spaces.Box(0, 1, (5,))
        self.observation_space = spaces.Dict(left=items, action_mask=items) if where == "observation" else items
        if where == "method":
            self.action_masks = self.mask

    def mask(self):
        return self.left.astype(bool).tolist()

    def look(self):
        left = self.left.copy()
        observation = {"left": left, "action_mask": left} if self.where == "observation" else left
        return observation, {"action_mask": left.astype(np.int8)} if self.where == "info" else {}

    def reset(self, *, seed=None, options=None):
        self.left = np.ones(5, np.float32)
        return self.look()

    def step(self, action):
        assert self.left[action], "a masked action was taken"
        reward = float(ORDER[-int(self.left.sum())] == action)
        self.left[action] = 0
        observation, info = self.look()
        return observation, reward, not self.left.any(), False, info


def play(policy, where):
    env, state, score, done = Shelf(where), None, 0, False
    observation, _ = env.reset()
    while not done:
        masks = {} if where == "observation" else {"action_masks": env.mask()}
        action, state = policy.predict(observation, state, deterministic=True, **masks)
        observation, reward, done, *_ = env.step(action)
        score += reward
    return score


@pytest.mark.parametrize("where", ["info", "method", "observation"])
def test_both_phases_keep_to_the_mask_even_with_sticky_actions(where, tmp_path):
    settings = {"env.where": where, "robustify.num_envs": 4, "robustify.warm_up": 100, "robustify.stickiness": 0.9}
    run = goexplore.run(Shelf, out=tmp_path, until="score=5", robustify_frames="1k", settings=settings)
    assert goexplore.evaluate(run, episodes=5)["lengths"] == [5] * 5
    assert play(goexplore.load_policy(run), where) == 5


DISCRETE = [name for name, each in all_agents().items() if "discrete" in each.actions]


@pytest.mark.parametrize("agent", sorted(set(DISCRETE) - {"cts", "pixelcnn"}))  # those two need pixels
def test_every_discrete_agent_keeps_to_the_mask(agent, tmp_path):
    job = goexplore.train(Shelf, agent=agent, out=tmp_path, frames=100, settings={"num_envs": 2, "num_steps": 20})
    assert goexplore.evaluate(job, episodes=2)["lengths"] == [5, 5]
    assert 0 <= play(goexplore.load_policy(job), "info") <= 5


@pytest.mark.parametrize("agent", ["psrl", "ucrl", "dqn"])
def test_values_are_backed_up_over_allowed_actions_alone(agent, tmp_path, seed):
    settings = {"num_envs": 2, "num_steps": 20} | (
        {"epsilon_steps": 1500, "learning_rate": 1e-3} if agent == "dqn" else {}
    )
    job = goexplore.train(Shelf, agent=agent, seed=seed, out=tmp_path, frames="3k", settings=settings)
    assert goexplore.evaluate(job, episodes=1)["mean"] >= 3  # random play gets 1


@pytest.mark.parametrize(
    "role", [{"explorer": "rnd"}, {"robustify_frames": 300, "settings": {"robustify.agent": "dqn"}}]
)
def test_agents_keep_to_the_mask_in_their_other_roles(role, tmp_path):
    assert goexplore.inspect(goexplore.run(Shelf, out=tmp_path, frames=400, **role))["best_replays"]


def test_a_replay_buffer_gives_each_observation_its_own_mask():
    masks = np.eye(4, dtype=bool)[:, None]  # each step's frame is the number of its one allowed action
    frames, last = np.float32([0, 1, 2, 3]).reshape(4, 1, 1), np.array([[False], [False], [True]])
    obs, actions = Observation(frames[:3, :, None], np.zeros((3, 1), int), masks[:3]), np.zeros((3, 1), int)
    buffer = ReplayBuffer(Spaces("vector", (1, 1), 4, has_masks=True), 100, 0.9, n_steps=2)
    buffer.add(
        as_tensors(RolloutBatch(obs, actions, np.zeros((3, 1)), frames[1:], last, last, next_action_masks=masks[1:]))
    )
    samples = buffer.sample(30, torch.Generator().manual_seed(0))
    for each in (samples.obs, samples.next_obs):
        assert each.action_mask.int().argmax(dim=1).tolist() == each.frames.flatten().tolist()


@pytest.mark.parametrize(
    ("space", "raw"),
    [
        (spaces.MultiDiscrete([2, 3]), [0, 1, 1, 0, 1]),
        (spaces.MultiDiscrete([2, 3]), (np.int8([0, 1]), np.int8([1, 0, 1]))),
        (spaces.MultiDiscrete([2, 3]), [0, 0, 0, 1, 0, 1]),
        (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)]), ([0, 1], [1, 0, 1])),
        (spaces.Dict(a=spaces.Discrete(2), b=spaces.Discrete(3)), {"b": [1, 0, 1], "a": [0, 1]}),
    ],
)
def test_a_mask_of_several_parts_in_each_usual_form(space, raw):
    mask, rng = ActionMask.read(raw, Controls.of_space(space)), np.random.default_rng(0)
    assert np.flatnonzero(mask.flat()).tolist() == [each for each in range(6) if mask.allows(each)] == [3, 5]
    assert {mask.draw(rng) for _ in range(30)} == {3, 5}


def test_predict_takes_a_batch_of_masks_and_refuses_others(tmp_path):
    policy = goexplore.load_policy(goexplore.train(Shelf, out=tmp_path, frames=1, settings={"num_envs": 1}))
    assert policy.predict(np.ones((5, 5)), action_masks=np.eye(5))[0].tolist() == [0, 1, 2, 3, 4]
    with pytest.raises(goexplore.GoExploreError, match="each of 5 discrete actions"):
        policy.predict(np.ones(5), action_masks=[1, 0])


def test_a_mask_that_is_a_property_is_computed_once_a_step():
    class Counted(Shelf):
        reads = 0

        @property
        def action_masks(self):
            self.reads += 1
            return self.mask()

    simulator = GymSimulator(EnvSpec.of(lambda: Counted("property")))
    before = simulator.env.reads
    simulator.step(3)
    assert (simulator.env.reads - before, simulator.allows(3), simulator.allows(0)) == (1, False, True)
