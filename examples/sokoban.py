"""Sokoban's rules and levels from gym-sokoban, seen as squares. `pip install gym-sokoban "setuptools<81"`"""

import contextlib
import io
import random

import gymnasium
import numpy as np
from gym_sokoban.envs import SokobanEnv
from gymnasium import spaces

# Of a wall, the floor, a target, a box on a target, a box and the player.
COLOURS = np.array([(90, 60, 50), (20, 20, 20), (220, 60, 60), (80, 200, 80), (230, 190, 60), (80, 140, 255)], np.uint8)


class Undrawn(SokobanEnv):
    def render(self, mode=None):
        """The package would read its pictures from disk at every step."""


class Sokoban(gymnasium.Env):
    """The actions are the four moves, each of which pushes a box if there is one in the way."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012

    def __init__(self, size=7, boxes=2, steps=120, render_mode=None):
        self.game = Undrawn((size, size), max_steps=steps, num_boxes=boxes, reset=False)
        self.render_mode = render_mode
        self.action_space = spaces.Discrete(4)
        self.observation_space = spaces.Box(0, len(COLOURS) - 1, (size, size, 2), np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        level = int(self.np_random.integers(2**32))
        random.seed(level)  # The package draws its levels from both global generators.
        np.random.seed(level)
        with contextlib.redirect_stdout(io.StringIO()):  # It prints each level that it rejects.
            self.game.reset()
        return self.observe(), {"is_success": False}

    def step(self, action):
        _, reward, is_over, info = self.game.step(1 + action)
        is_solved = info.get("all_boxes_on_target", False)
        return self.observe(), reward, is_solved, is_over and not is_solved, {"is_success": is_solved}

    def observe(self):
        """What is on each square, and what lies under that."""
        return np.dstack([self.game.room_state, self.game.room_fixed]).astype(np.uint8)

    def render(self):
        return COLOURS[self.game.room_state].repeat(32, axis=0).repeat(32, axis=1)
