"""A walk to the far end of a corridor, which can be seen, paid and spoilt in many ways."""

import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

CORRIDOR = f"{Path(__file__)}:Corridor"
LEFT, RIGHT, JUMP = range(3)


class Corridor(gymnasium.Env):
    """`pit` is what a jump pays as it ends the episode. Without it a jump does nothing."""

    action_space = spaces.Discrete(3)

    def __init__(
        self, length=8, seen="number", prize=10.0, cost=0.0, pit=None, limit=40, ends=True, timeout_ends=False,
        reports="never", trap=None, bad_seeds=0, delay=0.0,
    ):  # fmt: skip
        vars(self).update({name: value for name, value in locals().items() if name != "self"})
        self.observation_space = {
            "number": spaces.Discrete(length + 1),
            "vector": spaces.Box(0, 1, (1,), np.float32),
            "symbols": spaces.MultiDiscrete([length + 1, 200]),
            "grid": spaces.Box(0, 1, (5, length + 1), np.uint8),
            "image": spaces.Box(0, 255, (36, 4 * length + 4, 3), np.uint8),
        }[seen]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if self.bad_seeds and seed >= 2**31 + 100 and seed % self.bad_seeds == 0:
            raise RuntimeError("no floor was laid")
        self.x = self.steps = 0
        return self.observe(), {"is_success": False} if self.reports == "always" else {}

    def step(self, action):
        time.sleep(self.delay) if self.delay else None
        self.steps += 1
        self.x = min(max(self.x + (action == RIGHT) - int(action == LEFT), 0), self.length)
        if self.x == self.trap:
            raise RuntimeError("the floor gave way")
        is_there, is_late = bool(self.x == self.length), self.steps >= self.limit
        has_fallen = bool(action == JUMP) and self.pit is not None
        reward = self.pit if has_fallen else self.prize if is_there else -self.cost
        terminated = has_fallen or (is_there and self.ends) or (is_late and self.timeout_ends)
        says = {"never": False, "always": True, "at the end": terminated or is_late}[self.reports]
        return self.observe(), reward, terminated, is_late, {"is_success": is_there} if says else {}

    def observe(self):
        if self.seen in ("number", "vector", "symbols"):
            views = {"vector": np.float32([self.x / self.length]), "symbols": np.array([self.x, 7])}
            return views.get(self.seen, int(self.x))
        grid = np.zeros((5, self.length + 1), np.uint8)
        grid[2, self.x] = 1
        if self.seen == "grid":
            return grid
        image = np.full(self.observation_space.shape, 120, np.uint8)
        image[16:20, 4 * self.x : 4 * self.x + 4] = 255
        return image


def arguments(**given):
    return {f"env.{name}": value for name, value in given.items()}
