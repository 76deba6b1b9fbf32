"""Small worlds whose shortest ways can be worked out by hand."""

import gymnasium
import numpy as np
from gymnasium import spaces

LEFT, RIGHT, WAIT = range(3)


class Hall(gymnasium.Env):
    """Tiles 0 to `size`. The last pays `prize` and ends the episode, or raises at `trap`. It sees only if x is even."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012
    action_space, observation_space = spaces.Discrete(3), spaces.Discrete(2)

    def __init__(self, size=30, prize=1.0, trap=None, cliff=False, render_mode=None):
        self.size, self.prize, self.trap, self.cliff, self.render_mode = size, prize, trap, cliff, render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.ticks, self.bumps, self.last_action = 0, 0, 0, None
        return 0, {}

    def step(self, action):
        self.ticks, self.last_action = self.ticks + 1, int(action)
        wanted = self.x + {LEFT: -1, RIGHT: 1, WAIT: 0}[int(action)]
        self.bumps += int(action) == WAIT
        self.x = max(wanted, 0)
        if self.x == self.trap:
            raise RuntimeError("the floor gave way")
        has_won = self.x == self.size
        return self.x % 2, self.prize * has_won, has_won or (self.cliff and wanted < 0), self.ticks >= 400, {}

    def render(self):
        picture = np.zeros((8, 2 * self.size + 2, 3), np.uint8)
        picture[:, 2 * self.x : 2 * self.x + 2] = 255
        return picture


def tile(state):
    x = state.env.x
    return {"x": x, "Zone": "far" if x >= 20 else "near", "out": x == state.env.size} | ({"bug": 1} if x == 25 else {})


def stretch(state):
    return {"x": state.env.x // 10}


class Tower(gymnasium.Env):
    """Levels of three rooms. Each tile lets one of 20 actions on, the same on every level. The others do nothing."""

    action_space, observation_space = spaces.Discrete(20), spaces.Discrete(10_000)
    CODE = np.random.default_rng(0).integers(20, size=18).tolist()

    def __init__(self, prize=0.0):
        self.prize = prize  # for each tile

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.height = 0
        return 0, {}

    def step(self, action):
        has_climbed = int(action) == self.CODE[self.height % 18]
        self.height += has_climbed
        return self.height, self.prize * has_climbed, False, False, {}


def storey(state):
    level, rest = divmod(state.observation, 18)
    return {"level": level + 1, "room": rest // 6, "x": rest % 6, "progress": level}


class Gate(gymnasium.Env):
    """Tile 6 is deadly but for 4 steps in 32. Action 1 walks on. At the start, 3 leaps 4 tiles in 8 steps."""

    action_space, observation_space = spaces.Discrete(4), spaces.Discrete(100)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.ticks, self.in_the_air = 0, 0, 0
        return 0, {}

    def step(self, action):
        self.ticks += 1
        if self.in_the_air:
            self.in_the_air -= 1
            self.x += 4 * (not self.in_the_air)
        else:
            self.x, self.in_the_air = self.x + (action == 1), 8 * (action == 3 and self.x == 0)
        return self.x, 0.0, self.x == 6 and self.ticks % 32 not in range(24, 28), False, {}


def footing(state):
    return None if state.env.in_the_air else {"x": state.env.x}
