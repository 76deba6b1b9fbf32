from collections import Counter
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch

import goexplore
from goexplore.agents.networks import as_tensors
from goexplore.agents.optimizer import Optimizer
from goexplore.agents.spaces import Observation, stack
from goexplore.envs.spec import EnvSpec
from goexplore.policies.env import PolicyEnv
from goexplore.policies.policy import make_policy_spec
from goexplore.policies.tensor_files import load_tensors
from goexplore.training.imitation import imitation_loss
from robustify.solving.examples import Examples
from robustify.solving.goal_archive import GoalArchive
from robustify.solving.hindsight import Hindsight, HindsightImitation, HindsightReplay, expectile_loss
from robustify.solving.settings import SolveSettings

pytestmark = pytest.mark.usefixtures("workers_in_process")


class Line(gymnasium.Env):
    """A place and a goal, as Gymnasium-Robotics gives them. It plays on after a success."""

    def __init__(self, is_continuous=False):
        self.action_space = gymnasium.spaces.Box(-1, 1, (1,)) if is_continuous else gymnasium.spaces.Discrete(2)
        boxes = {"achieved_goal": (-10, 10), "desired_goal": (-20, 20), "observation": (-10, 10)}
        self.observation_space = gymnasium.spaces.Dict(
            {key: gymnasium.spaces.Box(*bounds, (1,)) for key, bounds in boxes.items()}
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal = self.np_random.uniform(-9, 9, (2, 1)).astype(np.float32)
        return self.observe(), {"is_success": False}

    def step(self, action):
        self.place = np.clip(self.place + (action if np.ndim(action) else action - 0.5), -10, 10, dtype=np.float32)
        is_there = bool(abs(self.place - self.goal) < 0.5)
        return self.observe(), float(is_there), False, False, {"is_success": is_there}

    def observe(self):
        return {"achieved_goal": self.place, "desired_goal": self.goal, "observation": self.place}


gymnasium.register("HindsightLine-v0", Line, max_episode_steps=60)


class PaidLine(Line):
    """It can say what any goal would have paid, as a GoalEnv does. Steps away from the goal cost 1."""

    def __init__(self):
        super().__init__(is_continuous=True)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward - 1, *rest

    def compute_reward(self, achieved, desired, info):
        return (np.abs(achieved - desired)[..., 0] < 0.5) - 1.0


class OneAtATime(PaidLine):
    def compute_reward(self, achieved, desired, info):
        return float(abs(achieved - desired) < 0.5) - 1


gymnasium.register("HindsightPaidLine-v0", PaidLine, max_episode_steps=30)
gymnasium.register("HindsightOneAtATime-v0", OneAtATime, max_episode_steps=30)


def line_preprocessor():
    return make_policy_spec(EnvSpec.of("HindsightLine-v0"), SolveSettings, {}, "robustifier")[0].preprocessor


def raw(place, goal):
    return {"achieved_goal": np.array([place]), "desired_goal": np.array([goal]), "observation": np.array([place])}


def episode(seen, places):
    """Each action is its place, so that a drawn step can be told by it."""
    obs = Observation(np.array([[seen.frame(raw(place, -9.0))] for place in places]), np.zeros(len(places)))
    return Examples.of(obs, np.array(places)[:, None], np.array(places)[:, None])


def test_a_relabelled_step_looks_as_if_a_later_place_had_been_its_goal():
    seen = line_preprocessor()
    hindsight = Hindsight(seen)
    hindsight.add(episode(seen, [0.0, 2.0, 5.0]))
    before = hindsight.buffer[np.arange(3)].obs.frames
    obs = hindsight.relabel(hindsight.buffer[np.array([0, 1])], hindsight.buffer[np.array([1, 2])])
    np.testing.assert_allclose(obs.frames[:, 0], [seen.frame(raw(0.0, 2.0)), seen.frame(raw(2.0, 5.0))], atol=1e-6)
    assert (hindsight.buffer[np.arange(3)].obs.frames == before).all()


def test_replayed_steps_are_paid_for_their_new_goals_and_idle_ones_are_few():
    seen = line_preprocessor()
    hindsight = HindsightReplay(seen, PaidLine().compute_reward, gamma=0.9)
    hindsight.add(episode(seen, [0.0, 2.0, 5.0]))
    hindsight.add(episode(seen, [8.0, 8.0, 8.0]))
    samples = hindsight.sample(2000, torch.Generator().manual_seed(0), unit=2)
    goal_of = {seen.frame(raw(0.0, goal))[1]: goal for goal in (2.0, 5.0, 8.0)}
    goals = [goal_of[each] for each in samples.next_obs.frames[:, 0, 1].numpy()]
    drawn = Counter(zip(samples.actions[:, 0].tolist(), goals, samples.returns.tolist(), strict=True))
    assert drawn.keys() == {(0, 2, 0), (0, 5, -0.5), (2, 5, 0), (8, 8, 0)}
    assert drawn[8, 8, 0] / 2000 == pytest.approx(0.1 / 1.1, abs=0.03)


@pytest.mark.parametrize(
    ("env", "agent"), [("HindsightPaidLine-v0", "sac"), ("HindsightOneAtATime-v0", "ppo"), ("HindsightLine-v0", "ppo")]
)
def test_sac_is_the_default_where_any_goal_can_be_paid(env, agent, tmp_path):
    assert goexplore.inspect(goexplore.solve(env, out=tmp_path, frames=1))["settings"]["agent"] == agent


def test_an_episode_returns_to_a_goal_that_is_desired_and_seldom_achieved():
    spec, _ = make_policy_spec(EnvSpec.of("HindsightPaidLine-v0"), SolveSettings, {}, "robustifier")
    env = PolicyEnv(spec.eval_config, spec.preprocessor)
    archive = GoalArchive()
    for seed in range(200):
        env.reset_to(seed)
        archive.note_start(env)
    env.reset_to(next(seed for seed in range(99) if env.reset_to(seed) == 0 and env.simulator.env.place < -4))
    first = env.simulator.env.place.item()
    reached = None
    for action in [0] * 18 + [1] * 8 + [0] * 2:
        env.play(np.array([action], np.float32))
        reached = archive.note_step(env, reached)
    rng = np.random.default_rng(0)
    moves = []
    for _ in range(300):
        env.set_state(archive.choose(rng))
        moves.append(env.simulator.env.place.item() - first)
    assert np.mean(np.array(moves) < 1) < 0.1 < np.mean(np.array(moves) > 5)


def test_the_expectile_loss():
    assert expectile_loss(torch.tensor([2.0, -1.0]), 0.9) == pytest.approx((0.9 * 4 + 0.1 * 1) / 2)


@pytest.mark.parametrize("is_shuffled", [False, True], ids=["as played", "control"])
def test_random_walks_teach_the_way_to_any_goal(is_shuffled, seed):
    spec, _ = make_policy_spec(EnvSpec.of("HindsightLine-v0"), SolveSettings, {}, "robustifier")
    torch.manual_seed(seed)
    env, network = PolicyEnv(spec.eval_config, spec.preprocessor), spec.network()
    hindsight, rng = HindsightImitation(spec.preprocessor, network), np.random.default_rng(seed)
    for number in range(150):
        env.reset_to(1000 * seed + number)
        actions, seen, goals = rng.integers(2, size=20), [], []
        for action in actions:
            seen.append(env.obs)
            goals.append(env.preprocessor.achieved_goal(env.simulator))
            env.play(action)
        examples = Examples.of(stack(seen), actions, np.array(goals))
        hindsight.add(examples._replace(actions=rng.integers(2, size=20)) if is_shuffled else examples)
    optimizer = Optimizer(network, 1e-3)
    for _ in range(200):
        optimizer.step(imitation_loss(network, [partial(hindsight.draw, 1)], rng))

    places, gaps = rng.uniform(-7, 7, 500), rng.choice([-2, 2], 500)
    seen = map(raw, places, places + gaps)
    obs = Observation(np.array([[spec.preprocessor.frame(each)] for each in seen]), np.zeros(500, int))
    right = network(as_tensors(obs))[0].softmax(1)[range(500), (gaps > 0).astype(int)].mean()
    assert (right > 0.65) != is_shuffled


def learnt_in_hindsight(job):
    tensors, _ = load_tensors((job / "checkpoint.safetensors").read_bytes(), "")
    return {name: tensor for name, tensor in tensors.items() if name.startswith("hindsight.")}


def test_hindsight_is_saved_and_goals_give_areas(tmp_path):
    settings = {"env.is_continuous": True, "eval_episodes": 1}
    job = goexplore.solve("HindsightLine-v0", out=tmp_path / "job", frames="8k", workers=0, settings=settings)
    before = learnt_in_hindsight(job)
    after = learnt_in_hindsight(goexplore.resume(job, workers=0))
    assert len(before["hindsight.buffer._extra_state/actions"]) > 500
    torch.testing.assert_close(after, before, rtol=0, atol=0)
    assert goexplore.inspect(goexplore.resume(job, frames="10k", workers=0))["frames"] >= 10_000
    run = goexplore.run("HindsightLine-v0", out=tmp_path / "run", frames=2000, workers=0)
    sql = "SELECT count(DISTINCT achieved_goal), count(DISTINCT area) FROM cells JOIN regions ON regions.id = region"
    [(places, areas)] = goexplore.query(run, sql)[1]
    assert places == areas > 1
