"""`predict` in Stable-Baselines3's usual loops, which pass no mask, and often no state."""

import pickle
from functools import cache, partial

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers

import goexplore
from goexplore import GoExploreError
from goexplore.agents.settings import AgentSettings
from goexplore.agents.spaces import stack
from goexplore.envs.spec import EnvSpec
from goexplore.policies.env import PolicyEnv
from goexplore.policies.policy import Policy, make_policy_spec
from tests.released.conftest import unpack_format_2

pytestmark = pytest.mark.usefixtures("workers_in_process")

SIDE = 6
IMAGE = spaces.Box(0, 255, (24, 36, 3), np.uint8)
SPACES = {
    "vector": spaces.Box(0, SIDE, (1,)),
    "category": spaces.Discrete(SIDE),
    "symbols": spaces.MultiDiscrete([SIDE]),
    "grid": spaces.Box(0, 1, (SIDE, SIDE), np.uint8),
    "image": IMAGE,
    "nested": spaces.Dict(place=spaces.Discrete(SIDE), seen=spaces.Tuple([IMAGE])),
}


class Ring(gymnasium.Env):
    """A dot on a ring. It moves as the action says, as chance says, or on in the way that the seed sent it."""

    action_space = spaces.Discrete(2)

    def __init__(self, shown="symbols", moves="steered"):
        self.shown, self.moves = shown, moves
        self.observation_space = SPACES[shown]

    def look(self):
        if self.shown == "vector":
            return np.float32([self.place])
        if self.shown == "category":
            return self.place
        if self.shown == "symbols":
            return np.array([self.place])
        if self.shown == "grid":
            return np.eye(SIDE, k=self.place, dtype=np.uint8)
        image = np.zeros(IMAGE.shape, np.uint8)
        image[:, 6 * self.place : 6 * self.place + 6, 0] = 255
        return image if self.shown == "image" else {"place": self.place, "seen": (image,)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.way = self.np_random.integers([SIDE, 2]).tolist()
        self.steps = 0
        return self.look(), {}

    def step(self, action):
        way = {"steered": action, "at random": self.np_random.integers(2), "drifting": self.way}[self.moves]
        self.place = int(self.place + 2 * way - 1) % SIDE
        self.steps += 1
        return self.look(), float(action == way), False, self.steps == 10, {}


def stacked(frames, padding="reset"):
    return wrappers.FrameStackObservation(Ring("image", "drifting"), frames, padding_type=padding)


gymnasium.register("PredictRing-v0", Ring, disable_env_checker=True)
gymnasium.register("PredictStack-v0", stacked, disable_env_checker=True)


@cache
def spec_of(env, settings, arguments):
    return make_policy_spec(EnvSpec(id=env, kwargs=dict(arguments)), AgentSettings, dict(settings), "alone")[0]


def untrained(env="PredictRing-v0", settings=(), **arguments):
    """Its weights are large, so that any input that it reads changes its actions."""
    spec = spec_of(env, tuple(dict(settings).items()), tuple(arguments.items()))
    torch.manual_seed(0)
    network = spec.network()
    torch.nn.init.normal_(network.logits.weight)
    return Policy(spec, network)


def actions_of(policy, env, keeps_state, change=lambda observation: observation):
    policy.set_random_seed(0)
    actions = []
    for seed in range(3):
        observation, _ = env.reset(seed=seed)
        state = None
        for _ in range(10):
            action, state = policy.predict(change(observation), state if keeps_state else None)
            observation, *_ = env.step(action)
            actions.append(int(action))
    return actions


@pytest.mark.parametrize("shown", SPACES)
@pytest.mark.parametrize("moves", ["steered", "at random"])
def test_where_an_observation_shows_everything_training_and_both_loops_act_alike(shown, moves):
    policy = untrained(shown=shown, moves=moves)
    env = Ring(shown, moves)
    assert actions_of(policy, env, keeps_state=False) == actions_of(policy, env, keeps_state=True)
    training = PolicyEnv(policy.spec.eval_config, policy.spec.preprocessor)
    for action in (0, 1, 1, 0, 1):
        training.play(action)
        policy.set_random_seed(0)
        trained = policy.act(stack([training.obs] * 20))
        policy.set_random_seed(0)
        assert [policy.predict(training.simulator.observation)[0] for _ in range(20)] == trained.tolist()


@pytest.mark.parametrize(
    "arguments",
    [{"moves": "drifting"}, {"moves": "drifting", "shown": "image"}, {"settings": {"memory": True}}],
)
def test_a_policy_that_needs_its_state_refuses_to_lose_it(arguments):
    policy = untrained(**arguments)
    env = Ring(arguments.get("shown", "symbols"))
    played = actions_of(policy, env, keeps_state=True)
    with pytest.raises(GoExploreError, match=r"action, state = policy.predict\(observation, state\)"):
        actions_of(policy, env, keeps_state=False)
    assert actions_of(pickle.loads(pickle.dumps(policy)), env, keeps_state=True) == played


def test_the_usual_loop_is_refused_at_its_fourth_step():
    policy = untrained(moves="drifting")
    for place in range(3):
        _action, _ = policy.predict([place])
    with pytest.raises(GoExploreError, match="not being passed back"):
        policy.predict([0])


def test_episodes_may_begin_together_or_end_at_once():
    policy = untrained(moves="drifting")
    policy.predict([0])
    states = [policy.predict([0])[1] for _ in range(100)]
    assert [policy.predict([1], each)[1].frames.tolist() for each in states] == [[[[0], [1]]]] * 100
    assert {int(policy.predict([0], None)[0]) for _ in range(20)} <= {0, 1}
    assert {int(policy.predict([0], episode_start=True)[0]) for _ in range(100)} <= {0, 1}


@pytest.mark.parametrize(("frames", "padding"), [(2, "reset"), (4, "zero"), (6, "reset")])
def test_a_stack_of_images_takes_the_place_of_the_state(frames, padding):
    policy = untrained("PredictStack-v0", frames=frames, padding=padding)
    training = PolicyEnv(policy.spec.eval_config, policy.spec.preprocessor)
    for _ in range(6):
        assert np.array_equal(policy.predict(training.simulator.observation)[1].frames[0], training.obs.frames)
        training.play(0)
    assert policy.spec.spaces.reads_stack
    assert len(np.unique(training.obs.frames, axis=0)) == min(frames, 4)


def test_a_policy_for_stacks_can_start_from_one_that_keeps_its_own():
    new = untrained("PredictStack-v0", frames=2).spec
    old = new.model_copy(update={"preprocessor": new.preprocessor.but(has_history=True)})
    assert new.spaces.stack_shape[0] == 2
    assert new.starting_from(old).spaces.stack_shape == old.spaces.stack_shape


def test_an_earlier_releases_policy_needs_its_state_and_passes_that_on(tmp_path):
    old = unpack_format_2(tmp_path) / "chain/robustify"
    spec = goexplore.load_policy(old).spec
    new = goexplore.train(spec.env, out=tmp_path / "new", frames=1, start_from=old)
    observation, _ = gymnasium.make(spec.env).reset()
    for policy in map(goexplore.load_policy, (old, new)):
        assert policy.spec.spaces.reads_last_action
        with pytest.raises(GoExploreError, match="not being passed back"):
            [policy.predict(observation)[0] for _ in range(3)]


def channels_first(observation):
    if isinstance(observation, dict):
        return observation | {"seen": (channels_first(observation["seen"][0]),)}
    return np.moveaxis(observation, -1, -3)


@pytest.mark.parametrize(
    ("env", "arguments"),
    [
        ("PredictRing-v0", {"shown": "image"}),
        ("PredictRing-v0", {"shown": "nested"}),
        ("ALE/Freeway-v5", {}),
    ],
)
def test_images_may_have_their_channels_first(env, arguments):
    policy = untrained(env, {} if arguments else {"obs": "pixels"}, **arguments)
    batch, _ = gymnasium.make_vec(env, 3, "sync", **arguments).reset(seed=0)
    one = policy.spec.preprocessor.unbatch(batch)[0][0]
    predict = partial(policy.predict, episode_start=True)
    for observation in (one, batch):
        assert np.array_equal(predict(channels_first(observation))[1].frames, predict(observation)[1].frames)


class Doors(gymnasium.Env):
    """The higher a door, the more it pays, but only some are open. The observation shows which, unless `is_hidden`."""

    action_space = spaces.Discrete(4)
    observation_space = spaces.Discrete(4)

    def __init__(self, is_hidden=False):
        self.is_hidden = is_hidden

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.next_doors()

    def step(self, action):
        self.steps += 1
        observation, info = self.next_doors()
        return observation, float(action), self.steps == 32, False, info

    def next_doors(self):
        highest = int(self.np_random.integers(4))
        return 0 if self.is_hidden else highest, {"action_mask": np.arange(4) <= highest}


@pytest.mark.parametrize("agent", ["ppo", "dqn", "psrl"])
def test_a_mask_that_follows_from_the_observation_is_not_needed(agent, seed, tmp_path):
    settings = {"num_envs": 8, "num_steps": 32}
    job = goexplore.train(Doors, agent=agent, frames="3k", seed=seed, out=tmp_path, settings=settings)
    policy = goexplore.load_policy(job)
    observations = np.arange(400) % 4
    masks = np.arange(4) <= observations[:, None]
    policy.set_random_seed(0)
    given, _ = policy.predict(observations, action_masks=masks)
    policy.set_random_seed(0)
    assert policy.predict(observations)[0].tolist() == given.tolist()


@pytest.mark.parametrize(("is_hidden", "frames"), [(True, "3k"), (False, 1)])
def test_a_mask_that_is_hidden_or_not_yet_learnt_is_asked_for(is_hidden, frames, tmp_path):
    job = goexplore.train(Doors, frames=frames, out=tmp_path, settings={"env.is_hidden": is_hidden})
    policy = goexplore.load_policy(job)
    assert policy.predict(0, action_masks=[1, 0, 0, 0])[0] == 0
    with pytest.raises(GoExploreError, match="action_masks=mask"):
        policy.predict(0)
