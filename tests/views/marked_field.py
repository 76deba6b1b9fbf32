"""A user's environment, whose cells have markup in their features."""

import gymnasium
import numpy as np

MARKUP = """</script><img src=x onerror="document.title='ran'"> & $(x)"""


class Field(gymnasium.Env):
    """A walk on a square. The picture is one white pixel where the walker is, and the far corner wins a point."""

    action_space = gymnasium.spaces.Discrete(4)

    def __init__(self, size=6, draws=True, render_mode=None):
        self.size, self.render_mode = size, render_mode if draws else None
        self.observation_space = gymnasium.spaces.Box(0, size - 1, (2,))

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.at = np.zeros(2, np.float32)
        return self.at, {}

    def step(self, action):
        self.at = np.clip(self.at + np.float32([(1, 0), (0, 1), (-1, 0), (0, -1)][action]), 0, self.size - 1)
        has_won = bool(self.at.min() == self.size - 1)
        return self.at, float(has_won), has_won, False, {}

    def render(self):
        picture = np.zeros((8, 8, 3), np.uint8)
        picture[int(self.at[1]) % 8, int(self.at[0]) % 8] = 255
        return picture


def cell(state):
    x, y = map(int, state.observation)
    return {"x": x, "y": y, MARKUP: MARKUP + str(x % 2)}
