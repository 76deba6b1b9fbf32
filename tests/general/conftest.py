import textwrap

import pytest

HEADER = """
import os, pathlib, random, subprocess, sys, time
import gymnasium, numpy as np
from gymnasium import spaces

HERE = pathlib.Path(__file__).parent

class Lane(gymnasium.Env):
    observation_space, action_space, length = spaces.Discrete(61), spaces.Discrete(2), 6

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.steps = 0
        return 0, {}

    def step(self, action):
        self.x, self.steps = max(self.x + (1 if action else -1), 0), self.steps + 1
        return self.x, float(self.x == self.length), self.x == self.length, self.steps == 5 * self.length, {}

class Maze(Lane):
    "Only one action in three leads on, so random play does not get far."
    action_space, length = spaces.Discrete(3), 30

    def step(self, action):
        return super().step(action == self.x * self.x // 3 % 3)
"""


@pytest.fixture
def source(tmp_path):
    """Writes a user's file, which has the small environments above, and returns its path."""

    def write(text="", name="env.py"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(HEADER + textwrap.dedent(text))
        return tmp_path / name

    return write


@pytest.fixture
def short_checks(monkeypatch):
    """A job's start-up checks play a tenth of their steps."""
    monkeypatch.setattr("goexplore.envs.determinism._GYM_STEPS", 100)
    monkeypatch.setattr("goexplore.envs.observations._SAMPLED_STEPS", 100)
    monkeypatch.setattr("goexplore.policies.history._STEPS", 200)
