import gymnasium
import numpy as np
from gymnasium import spaces

FLOOR, WALL, KEY, VAULT = range(4)
COLOURS = np.array([(40, 40, 40), (140, 140, 140), (255, 200, 0), (60, 120, 255)], np.uint8)
MOVES = [(0, -1), (0, 1), (-1, 0), (1, 0)]  # left, right, up, down
SIGHT = 3  # squares


class Heist(gymnasium.Env):
    """Rooms in a row, with a key in the last and a vault in the first. Each seed moves those, and the doorways."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012

    def __init__(self, rooms=4, render_mode=None):
        self.rooms, self.render_mode = rooms, render_mode
        self.action_space = spaces.Discrete(len(MOVES))
        view = spaces.Box(FLOOR, VAULT, (2 * SIGHT + 1, 2 * SIGHT + 1), np.uint8)
        self.observation_space = spaces.Dict(view=view, has_key=spaces.Discrete(2))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        draw = self.np_random.integers
        self.grid = np.full((4, 4 * self.rooms - 1), FLOOR, np.uint8)
        for column in range(3, self.grid.shape[1], 4):
            self.grid[:, column] = WALL
            self.grid[draw(4), column] = FLOOR
        self.grid[draw(4), 0], self.grid[draw(4), -1 - draw(3)] = VAULT, KEY
        self.y, self.x, self.has_key = int(draw(4)), 1, False
        return self.observe(), {}

    def step(self, action):
        down, across = MOVES[action]
        ahead = self.view()[SIGHT + down, SIGHT + across]
        if ahead in (FLOOR, KEY):
            self.y, self.x = self.y + down, self.x + across
        if ahead == KEY:
            self.grid[self.y, self.x], self.has_key = FLOOR, True
        is_open = bool(ahead == VAULT and self.has_key)
        return self.observe(), float(is_open), is_open, False, {}

    def view(self):
        padded = np.pad(self.grid, SIGHT, constant_values=WALL)
        return padded[self.y : self.y + 2 * SIGHT + 1, self.x : self.x + 2 * SIGHT + 1]

    def observe(self):
        return {"view": self.view(), "has_key": int(self.has_key)}

    def render(self):
        image = COLOURS[self.grid]
        image[self.y, self.x] = 255
        return image


def make_env(rooms=4, render_mode=None):
    return gymnasium.wrappers.TimeLimit(Heist(rooms, render_mode), max_episode_steps=25 * rooms)


def cell(state):
    heist = state.env
    return {"x": heist.x, "y": heist.y, "has_key": heist.has_key, "progress": heist.has_key}
