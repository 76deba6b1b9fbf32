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
from robustify.solving.hindsight import Hindsight, expectile_loss, relabel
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


def test_a_step_gets_a_later_goal_of_its_own_episode():
    frames, goals = np.arange(10.0).reshape(5, 1, 2), np.array([[10], [11], [12], [20], [21]])
    steps = Examples(Observation(frames.copy(), np.zeros(5)), np.arange(5), goals, np.array([2, 1, 0, 1, 0]))
    drawn, ahead = relabel(steps, np.array([0, 1, 3]), np.array([1, 9, 9]), slice(1, 2))
    assert drawn.obs.frames.tolist() == [[[0, 11]], [[2, 12]], [[6, 21]]]
    assert (drawn.actions.tolist(), ahead.tolist()) == ([0, 1, 3], [1, 1, 1])
    assert (steps.obs.frames == frames).all()


def test_the_expectile_loss():
    assert expectile_loss(torch.tensor([2.0, -1.0]), 0.9) == pytest.approx((0.9 * 4 + 0.1 * 1) / 2)


def test_an_achieved_goal_is_scaled_as_a_desired_one():
    spec, _ = make_policy_spec(EnvSpec.of("HindsightLine-v0"), SolveSettings, {}, "robustifier")
    env, seen = PolicyEnv(spec.eval_config, spec.preprocessor), spec.preprocessor
    raw = env.simulator.observation
    arrived = seen.frame(raw | {"desired_goal": raw["achieved_goal"]})
    assert seen.achieved_goal(env.simulator) == pytest.approx(arrived[seen.goal[1]])
    assert arrived[seen.goal[1]] != pytest.approx(arrived[0])


@pytest.mark.parametrize("is_shuffled", [False, True], ids=["as played", "control"])
def test_random_walks_teach_the_way_to_any_goal(is_shuffled, seed):
    spec, _ = make_policy_spec(EnvSpec.of("HindsightLine-v0"), SolveSettings, {}, "robustifier")
    torch.manual_seed(seed)
    env, network = PolicyEnv(spec.eval_config, spec.preprocessor), spec.network()
    hindsight, rng = Hindsight(network, spec.preprocessor.goal[1]), np.random.default_rng(seed)
    for episode in range(150):
        env.reset_to(1000 * seed + episode)
        actions, seen, goals = rng.integers(2, size=20), [], []
        for action in actions:
            seen.append(env.obs)
            goals.append(env.preprocessor.achieved_goal(env.simulator))
            env.play(action)
        examples = Examples.of(stack(seen), actions, np.array(goals))
        hindsight.buffer.add(examples._replace(actions=rng.integers(2, size=20)) if is_shuffled else examples)
    optimizer = Optimizer(network, 1e-3)
    for _ in range(200):
        optimizer.step(imitation_loss(network, [partial(hindsight.draw, 1)], rng))

    places, gaps = rng.uniform(-7, 7, 500), rng.choice([-2, 2], 500)
    raw = [
        {"achieved_goal": [x], "desired_goal": [x + gap], "observation": [x]}
        for x, gap in zip(places, gaps, strict=True)
    ]
    obs = Observation(np.array([[spec.preprocessor.frame(each)] for each in raw]), np.zeros(500, int))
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
