"""What a policy can see and do: colour, words, ids, actions of several parts, and what has gone out of view."""

import math
import string

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

import goexplore
from goexplore.agents.layers import Memory, linear_scan
from goexplore.agents.networks import as_tensors, one_hot
from goexplore.agents.settings import TrainSettings
from goexplore.agents.spaces import stack
from goexplore.envs.observations import Part
from goexplore.envs.spec import EnvSpec
from goexplore.errors import GoExploreError
from goexplore.policies.policy import make_policy_spec
from goexplore.policies.sections import bag_of_terms, pieces_of

pytestmark = pytest.mark.usefixtures("workers_in_process")

RED, GREEN = (196, 0, 0), (0, 100, 0)  # Both are the grey 59.
TEXT = spaces.Text(60, charset=string.printable)


class Quiz(gymnasium.Env):
    """One question an episode. In a control, what is shown is for an answer of its own."""

    action_space = spaces.Discrete(2)

    def __init__(self, is_control=False):
        self.is_control = is_control

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.answer, other = self.np_random.integers(2, size=2).tolist()
        self.seen = self.show(other if self.is_control else self.answer)
        return self.seen, {}

    def step(self, action):
        return self.seen, float(action == self.answer), True, False, {}


class Colours(Quiz):
    observation_space = spaces.Box(0, 255, (24, 24, 3), np.uint8)

    def show(self, answer):
        picture = np.zeros((24, 24, 3), np.uint8)
        picture[4:20, 4:20] = (RED, GREEN)[answer]
        return picture


class ColoursAndMore(Colours):
    observation_space = spaces.Dict(picture=Colours.observation_space, noise=spaces.Box(-1, 1, (2,)))

    def show(self, answer):
        return {"picture": super().show(answer), "noise": self.np_random.uniform(-1, 1, 2).astype(np.float32)}


class Orders(Quiz):
    """Both orders have the same words."""

    observation_space = TEXT

    def show(self, answer):
        return ("Press left, not right.", "Press right, not left.")[answer]


class Ids(Quiz):
    """Neighbouring ids have different answers, and those in play are close together among very many."""

    observation_space = spaces.Box(-1, 6000, (1,), np.int16)

    def show(self, answer):
        return np.array([3000 + 2 * self.np_random.integers(16) + answer], np.int16)


class Named(Quiz):
    """On which side is the thing that the words name? Neither the map nor the words tell by themselves."""

    observation_space = spaces.Dict(map=spaces.Box(0, 2, (5, 5), np.uint8), order=TEXT)

    def show(self, answer):
        named = int(self.np_random.integers(2))
        squares = np.zeros((5, 5), np.uint8)
        squares[2, [1, 3]] = 1 + (named ^ answer), 2 - (named ^ answer)
        return {"map": squares, "order": f"go to the {('ball', 'key')[named]}"}


@pytest.mark.parametrize("is_control", [False, True], ids=["shown", "control"])
@pytest.mark.parametrize("task", [Colours, ColoursAndMore, Orders, Ids, Named])
def test_a_saved_policy_answers_by_what_it_is_shown(task, is_control, seed, tmp_path):
    settings = {"env.is_control": is_control, "num_envs": 16, "num_steps": 8}
    job = goexplore.train(task, frames=2500, seed=seed, out=tmp_path, settings=settings)
    policy = goexplore.load_policy(job)
    env = task(is_control)
    right = [env.step(policy.predict(env.reset(seed=each)[0], deterministic=True)[0])[1] for each in range(200)]
    assert (np.mean(right) > 0.8) != is_control


def spec_of(env, **values):
    return make_policy_spec(EnvSpec.of(env), TrainSettings, values, "alone")[0]


class Everything(gymnasium.Env):
    action_space = spaces.Discrete(2)
    observation_space = spaces.Dict(
        picture=spaces.Box(0, 255, (30, 40, 3), np.uint8),
        glyphs=spaces.Box(0, 5976, (21, 79), np.int16),
        chars=spaces.Box(0, 255, (21, 79), np.uint8),
        board=spaces.Box(-1, 1, (6, 7), np.int8),
        tokens=spaces.MultiDiscrete([30_000] * 3),
        room=spaces.Discrete(1000),
        heading=spaces.Discrete(4, start=-2),
        flags=spaces.MultiBinary(9),
        speed=spaces.Box(-1, 1, (3,)),
        order=TEXT,
    )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0, True, False, {}


def test_no_part_of_an_observation_is_dropped():
    spec = spec_of(Everything)
    seen = spec.preprocessor
    first, other = (Everything().reset(seed=seed)[0] for seed in (1, 2))
    variants = [first, first, *(first | {key: other[key]} for key in first)]
    obs = stack([seen.observe(seen.frame(each), 0) for each in variants])
    features = spec.network().features(as_tensors(obs))
    assert [torch.equal(each, features[0]) for each in features[1:]] == [True] + [False] * len(first)
    grids = {each.shape: each.values for each in seen.sections if each.kind == "grid"}
    assert grids == {(21, 79, 2): (5978, 256), (6, 7, 1): (4,)}


@pytest.mark.parametrize("agent", ["dqn", "rnd", "icm"])
@pytest.mark.parametrize("task", [Colours, ColoursAndMore, Named])
def test_other_agents_see_the_same(agent, task, tmp_path):
    job = goexplore.train(task, agent=agent, frames=64, out=tmp_path, settings={"num_envs": 4, "num_steps": 8})
    policy = goexplore.load_policy(job)
    batch, _ = gymnasium.vector.SyncVectorEnv([task] * 3).reset(seed=0)
    assert policy.predict(batch)[0].shape == (3,)
    assert goexplore.inspect(goexplore.resume(job, frames=128))["frames"] == 128


class Nested(Quiz):
    observation_space = spaces.Dict(order=TEXT, inner=spaces.Tuple([spaces.Discrete(2), TEXT]))

    def show(self, answer):
        return {"order": "left" * (1 + answer), "inner": (answer, "right")}


def test_a_batch_of_nested_texts_is_read_as_its_observations_are():
    seen = spec_of(Nested).preprocessor
    batch, _ = gymnasium.vector.SyncVectorEnv([Nested] * 3).reset(seed=[1, 2, 3])
    assert seen.unbatch(batch) == ([Nested().reset(seed=seed)[0] for seed in (1, 2, 3)], True)


def test_a_text_sets_a_bit_for_each_word_each_place_and_each_pair():
    """With the end, "go left" has three words, three places and two pairs."""
    assert np.unpackbits(bag_of_terms("go left", 4096)).sum() == 8
    assert not np.array_equal(bag_of_terms("a " * 5000 + "key", 256), bag_of_terms("a " * 5000 + "door", 256))


class Walker(gymnasium.Env):
    """A player (3), and a ball (2) that moves whatever the action."""

    action_space = spaces.Discrete(4)
    observation_space = spaces.Box(0, 3, (6, 8), np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = np.array([1, 0])
        return self.observe(), {}

    def step(self, action):
        self.place = np.clip(self.place + [(0, 1), (0, -1), (1, 0), (-1, 0)][action], (1, 0), (5, 7))
        return self.observe(), 0, False, False, {}

    def observe(self):
        squares = np.zeros((6, 8), np.uint8)
        squares[0, self.np_random.integers(8)] = 2
        squares[tuple(self.place)] = 3
        return squares


def test_the_squares_around_the_player_are_a_second_grid():
    seen = spec_of(Walker).preprocessor
    assert seen.parts[0].player == (0, 3)
    squares, _ = Walker().reset(seed=0)
    expected = np.full((9, 9), 255)
    expected[3:, 4:] = squares[:, :5]
    assert seen.frame(squares).tolist() == [*squares.flat, *expected.flat]


class Dials(gymnasium.Env):
    """A million combinations. Each dial pays a sixth where it is set to its own number, plus one if the lamp is on."""

    action_space = spaces.MultiDiscrete([10] * 6)
    observation_space = spaces.Discrete(2)

    def __init__(self, mask=None):
        self.info = {"action_mask": np.array(mask, bool)} if mask else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.lamp = int(self.np_random.integers(2))
        return self.lamp, self.info

    def step(self, action):
        return self.lamp, float(np.mean(action == np.arange(6) + self.lamp)), True, False, self.info


@pytest.mark.parametrize("extrinsic", [True, False], ids=["paid", "control"])
def test_each_part_of_an_action_is_learnt(extrinsic, seed, tmp_path):
    settings = {"extrinsic": extrinsic, "num_envs": 16, "num_steps": 16, "bonus": "none" if extrinsic else "icm"}
    job = goexplore.train(Dials, frames="6k", seed=seed, out=tmp_path, settings=settings)
    assert (goexplore.evaluate(job, episodes=50)["mean"] > 0.6) == extrinsic


def test_each_part_keeps_to_its_mask(tmp_path):
    job = goexplore.train(Dials, frames=1, out=tmp_path, settings={"env.mask": ([0] * 8 + [1, 1]) * 6})
    masks = np.tile(np.arange(10) >= 8, (100, 6))
    actions, _ = goexplore.load_policy(job).predict(np.zeros(100, int), action_masks=masks)
    assert actions.shape == (100, 6)
    assert set(actions.flat) == {8, 9}


def test_an_agent_that_values_each_combination_names_the_way_out():
    with pytest.raises(GoExploreError, match="1,000,000 actions, and dqn takes at most 10,000"):
        spec_of(Dials, agent="dqn")


class TwoParts(Dials):
    action_space = spaces.MultiDiscrete([2, 3])

    def step(self, action):
        return 0, 0, True, False, {}


def test_an_actions_probability_is_the_product_of_its_parts():
    network = spec_of(TwoParts).network()
    scores = torch.tensor([[0.25, 0.75, 0.5, 0.25, 0.25]]).log() + torch.tensor([7, 7, -3, -3, -3])
    action = torch.tensor([1 * 3 + 2])
    assert one_hot(action, network.spaces).tolist() == [[0, 1, 0, 0, 1]]
    log_probs, entropy = network.evaluate_actions(scores, action)
    assert log_probs.exp().item() == pytest.approx(0.75 * 0.25)
    assert entropy.item() == pytest.approx(2 * math.log(2) - 0.75 * math.log(3) + 1.5 * math.log(2))


class Cue(gymnasium.Env):
    """The first of six steps shows which action the last will pay for. Masks keep other actions from carrying that."""

    action_space = spaces.Discrete(2)
    observation_space = spaces.Discrete(8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(2))
        self.steps = 0
        return 6 + self.cue, {"action_mask": np.array([True, False])}

    def step(self, action):
        self.steps += 1
        info = {"action_mask": np.array([True, self.steps == 5])}
        return self.steps % 6, float(self.steps == 6 and action == self.cue), self.steps == 6, False, info


@pytest.mark.parametrize("settings", [{}, {"memory": False}], ids=["default", "control"])
def test_a_policy_remembers_without_being_told_to(settings, seed, tmp_path):
    job = goexplore.train(Cue, frames="16k", seed=seed, out=tmp_path, settings=settings | {"num_envs": 16})
    assert (goexplore.evaluate(job, episodes=100)["mean"] > 0.8) == (not settings)


def without_velocities():
    half = spaces.Box(-5, 5, (2,))
    return gymnasium.wrappers.TransformObservation(gymnasium.make("CartPole-v1"), lambda seen: seen[::2], half)


@pytest.mark.parametrize(
    ("env", "remembers"),
    [
        (without_velocities, True),
        ("MiniGrid-DoorKey-5x5-v0", True),
        ("CartPole-v1", False),
        ("Pendulum-v1", False),
        ("Acrobot-v1", False),
        ("FrozenLake-v1", False),
        ("Taxi-v4", False),
        (Walker, False),
        (Colours, False),
    ],
)
def test_only_hidden_state_calls_for_a_memory(env, remembers):
    assert bool(spec_of(env).spaces.memory) == remembers


def test_the_scan():
    kept, added = torch.tensor([[9, 0.5, 0.5, 0, 2], [1, 2, 3, 4, 5]])[..., None]
    assert linear_scan(kept, added)[:, 0].tolist() == [1, 2.5, 4.25, 4, 13]


def test_a_memory_gives_the_same_at_once_as_step_by_step_and_its_gradient_is_right():
    torch.manual_seed(0)
    memory = Memory(3, 4).double()
    torch.nn.init.normal_(memory.output.weight)
    features = torch.randn(7, 3, dtype=torch.double, requires_grad=True)
    states = torch.randn(7, 4, dtype=torch.double)
    follows = torch.tensor([False, True, True, True, True, False, True])
    stepwise = []
    for row in range(7):
        stepwise.append(memory(features[row, None], memory.states if follows[row] else states[row, None], None))
    torch.testing.assert_close(memory(features, states, follows), torch.cat(stepwise))
    assert torch.autograd.gradcheck(lambda each: memory(each, states, follows), features)


def test_no_id_is_taken_for_a_square_beyond_the_edge():
    part = Part(kind="numbers", shape=(100, 100), ids=(0, 9999))
    [(section, read)] = pieces_of([part])[:1]
    assert read(np.arange(10_000).reshape(100, 100)).max() == section.values[0] - 2
