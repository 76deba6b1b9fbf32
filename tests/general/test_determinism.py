import itertools
import threading

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces, wrappers
from gymnasium.utils import EzPickle

from goexplore import GoExploreError
from goexplore.envs.determinism import find_returning
from goexplore.envs.gym import GymSimulator
from goexplore.envs.spec import EnvSpec


class Walk(gymnasium.Env):
    """It slips, so its generator is part of its state."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.steps = 0
        return np.float32([0]), {}

    def step(self, action):
        self.x, self.steps = self.x + action + self.slip(), self.steps + 1
        return np.float32([self.x]), 0, False, self.steps == 30, {}

    def slip(self):
        return self.np_random.integers(-1, 1)


class WithSnapshots(Walk):
    def get_state(self):
        return self.x, self.steps

    def set_state(self, state):
        self.x, self.steps = state


class ForgetsItsClock(WithSnapshots):
    def set_state(self, state):
        self.x = state[0]


class Uncopiable(Walk):
    def __init__(self):
        self.lock = threading.Lock()


class Tally(EzPickle):
    def __init__(self):
        super().__init__()
        self.count = 0


class CopyResets(Walk):
    """What a copy loses shows nowhere in a short check."""

    def __init__(self):
        self.tally = Tally()


class StateInAClosure(Walk):
    def reset(self, **options):
        ticks = itertools.count()
        self.slip = lambda: next(ticks) % 3
        return super().reset(**options)


class Unseeded(Walk):
    def slip(self):
        return np.random.default_rng().integers(9)


def wrapped():
    return wrappers.FrameStackObservation(wrappers.StickyAction(wrappers.TimeLimit(WithSnapshots(), 20), 0.5), 3)


@pytest.mark.parametrize(
    ("env", "way"),
    [
        (WithSnapshots, "own"),
        (wrapped, "own"),
        (ForgetsItsClock, "copy"),
        (Walk, "copy"),
        (Uncopiable, "replay"),
        (CopyResets, "replay"),
        (StateInAClosure, "replay"),
        ("CartPole-v1", "family"),
        ("FrozenLake-v1", "family"),
        ("Reacher-v5", "family"),  # its reward reads positions that lag
        ("MiniGrid-Empty-5x5-v0", "copy"),
    ],
)
def test_the_best_exact_way_is_found(env, way, monkeypatch):
    monkeypatch.setattr("goexplore.envs.determinism._GYM_STEPS", 150)
    env_spec, frames, _ = find_returning(EnvSpec.of(env))
    assert (env_spec.restoring, frames >= 300) == (way, True)


def test_an_environment_that_cannot_repeat_itself_is_told_what_it_needs():
    with pytest.raises(GoExploreError, match=r"(?s)cannot be returned to.*self\.np_random"):
        find_returning(EnvSpec.of(Unseeded))


@pytest.mark.parametrize("way", ["own", "copy", "replay"])
def test_reseeding_changes_luck_and_is_itself_restored(way):
    simulator = GymSimulator(EnvSpec.of(WithSnapshots).model_copy(update={"restoring": way}))

    def path(snapshot):
        simulator.restore(snapshot)
        return [simulator.step(1) and simulator.observation[0] for _ in range(20)]

    start = simulator.snapshot()
    simulator.reseed(5)
    reseeded = simulator.snapshot()
    assert path(start) == path(start) != path(reseeded) == path(reseeded)
