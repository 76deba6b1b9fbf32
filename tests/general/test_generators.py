"""Wherever an environment keeps its chance, a snapshot has it and every episode draws it afresh."""

import random

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import goexplore
from goexplore.envs.gym import GymSimulator
from goexplore.envs.observations import Survey
from goexplore.envs.spec import EnvSpec
from goexplore.policies.env import EvalConfig, PolicyEnv
from goexplore.policies.preprocessing import Preprocessor

pytestmark = pytest.mark.usefixtures("short_checks")

IN_THE_MODULE = np.random.default_rng(5)
MADE_AT_RESET = {}


class Dealer:
    __slots__ = ("draw",)

    def __init__(self, seed):
        self.draw = random.Random(seed).randrange


def from_the_module():
    return IN_THE_MODULE.integers(10)


class Lottery(gymnasium.Env):
    """A seed picks a poster, which tells nothing. Then a number is drawn, after the player has named one."""

    observation_space, action_space = spaces.Discrete(40), spaces.Discrete(10)
    in_the_class = np.random.RandomState(3)

    def __init__(self, source):
        self.source, self.unseeded = source, np.random.default_rng()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.own, self.tables = np.random.default_rng(seed), {"first": [(Dealer(seed),)]}
        self.grid = {"dealers": np.array([[None, Dealer(seed)]])}
        MADE_AT_RESET["dice"] = np.random.default_rng(seed)
        if self.source == "seeded global":
            random.seed(seed)
        return int(self.np_random.integers(40)), {}

    def step(self, action):
        draw = {
            "np_random": lambda: self.np_random.integers(10),
            "own": lambda: self.own.integers(10),
            "unseeded": lambda: self.unseeded.integers(10),
            "nested": lambda: self.tables["first"][0][0].draw(10),
            "global": lambda: random.randrange(10),
            "seeded global": lambda: random.randrange(10),
            "numpy's global": lambda: np.random.randint(10),
            "class": lambda: self.in_the_class.randint(10),
            "module": from_the_module,
            "array": lambda: self.grid["dealers"][0, 1].draw(10),
            "replaced": lambda: MADE_AT_RESET["dice"].integers(10),
            "space": self.action_space.sample,
        }[self.source]()
        return int(draw), float(draw == action), True, False, {}

    def get_state(self):
        """Like most, it forgets its generators."""

    def set_state(self, state):
        pass


SOURCES = [
    "np_random",
    "own",
    "unseeded",
    "nested",
    "global",
    "seeded global",
    "numpy's global",
    "class",
    "module",
    "space",
    "array",
    "replaced",
]


def draws(simulator, count=12):
    return [simulator.step(0) and simulator.observation for _ in range(count)]


@pytest.mark.parametrize("way", ["own", "copy", "replay"])
@pytest.mark.parametrize("source", SOURCES)
def test_a_snapshot_has_every_generator(source, way):
    env_spec = EnvSpec.of(Lottery, {"source": source}).but(restoring=way)
    original = GymSimulator(env_spec)
    draws(original)
    snapshot, expected = original.snapshot(), draws(original)
    other = GymSimulator(env_spec.but(seed=9))
    other.restore(snapshot)
    assert draws(other) == expected
    assert len(set(expected)) > 2


@pytest.mark.parametrize("new_seeds", [False, True])
@pytest.mark.parametrize("source", SOURCES)
def test_no_action_beats_a_lottery(source, new_seeds):
    simulator = GymSimulator(env_spec := EnvSpec.of(Lottery, {"source": source}))
    eval_config = EvalConfig(env_spec=env_spec, controls=simulator.controls, new_seeds=new_seeds)
    env, drawn = PolicyEnv(eval_config, Preprocessor.of_parts(Survey(simulator).parts)), []
    for seed in range(100):
        env.reset_to(seed)
        env.play(0)
        drawn.append(env.simulator.observation)
    assert max(np.bincount(drawn)) < 25  # 10 are expected


@pytest.mark.usefixtures("workers_in_process")
def test_a_policy_for_a_lottery_wins_one_game_in_ten(tmp_path):
    settings = {"env.source": "own", "robustify.warm_up": 50, "robustify.num_envs": 4}
    run = goexplore.run(Lottery, out=tmp_path, until="score=1", robustify_frames=300, settings=settings)
    assert goexplore.evaluate(run, episodes=100)["mean"] < 0.25


class Secret(gymnasium.Env):
    """Its number is chosen before the player names one, and not by the seed."""

    observation_space, action_space = spaces.Discrete(40), spaces.Discrete(10)

    def __init__(self, when):
        self.when, self.number, self.dice = when, random.randrange(10) if when == "made" else 0, random.Random()

    def reset(self, *, seed=None, options=None):
        self.number = {"made": self.number, "in turn": (self.number + 1) % 10, "reset": self.dice.randrange(10)}[
            self.when
        ]
        return 0, {}

    def step(self, action):
        return 0, float(action == self.number), True, False, {}


@pytest.mark.usefixtures("workers_in_process")
@pytest.mark.parametrize("when", ["made", "in turn", "reset"])
def test_a_secret_that_the_search_had_to_pin_is_not_pinned_in_an_evaluation(when, tmp_path):
    settings = {"env.when": when, "robustify.warm_up": 50, "robustify.num_envs": 1}
    with pytest.warns(UserWarning, match="does not seed|its very first"):
        run = goexplore.run(Secret, out=tmp_path, until="score=1", robustify_frames=300, settings=settings)
    assert goexplore.evaluate(run, episodes=100)["mean"] < 0.25


def test_a_generator_that_reset_leaves_alone_is_seeded_with_a_notice(tmp_path):
    with pytest.warns(UserWarning, match="its reset does not seed"):
        run = goexplore.run(Lottery, out=tmp_path, frames=50, workers=1, settings={"env.source": "global"})
    assert goexplore.verify(run)["mismatches"] == []
    assert goexplore.check(Lottery, settings={"env.source": "seeded global"})["notices"] == []


def test_the_callers_global_generators_are_left_as_they_were(tmp_path):
    def after(work):
        random.seed(1)
        np.random.seed(1)
        work()
        return random.random(), np.random.random()

    assert after(lambda: goexplore.run("FrozenLake-v1", out=tmp_path, frames=50, workers=0)) == after(lambda: None)


def test_a_users_explorer_draws_from_global_generators_of_its_own(tmp_path):
    def explorer(simulator, settings, rng):
        while True:
            yield random.randrange(10)

    settings = {"env.source": "seeded global", "batch_size": 60}
    run = goexplore.run(Lottery, explorer=explorer, out=tmp_path, frames=60, workers=0, settings=settings)
    summary = goexplore.inspect(run)  # had each rollout the same draw, all would lose, or the draw would not replay
    assert (summary["best_score"], summary["best_replays"]) == (1, True)
