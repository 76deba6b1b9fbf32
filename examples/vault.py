import gymnasium
import numpy as np
from gymnasium import spaces


class Vault(gymnasium.Env):
    """A long room. The key lies at the far end, and the vault that it opens is beside the start."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012

    def __init__(self, length=20, render_mode=None):
        self.length, self.render_mode = length, render_mode
        self.action_space = spaces.Discrete(4)  # left, right, up, down
        self.observation_space = spaces.Box(0, np.array([length - 1, 4, 1]), dtype=np.int64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.y, self.has_key = 0, 0, False
        return self.observe(), {}

    def step(self, action):
        across, down = [(-1, 0), (1, 0), (0, -1), (0, 1)][action]
        self.x, self.y = min(max(self.x + across, 0), self.length - 1), min(max(self.y + down, 0), 4)
        self.has_key = self.has_key or (self.x, self.y) == (self.length - 1, 2)
        is_open = self.has_key and (self.x, self.y) == (0, 4)
        return self.observe(), float(is_open), is_open, False, {}

    def observe(self):
        return np.array([self.x, self.y, self.has_key])

    def render(self):
        image = np.full((5, self.length, 3), 40, np.uint8)
        image[4, 0] = 60, 120, 255
        image[2, -1] = (40, 40, 40) if self.has_key else (255, 200, 0)
        image[self.y, self.x] = 255
        return image


def make_env(length=20, render_mode=None):
    return gymnasium.wrappers.TimeLimit(Vault(length, render_mode), max_episode_steps=8 * length)


def cell(state):
    vault = state.env
    return {"x": vault.x // 2, "y": vault.y, "has_key": vault.has_key, "progress": vault.has_key}
