"""Crafter, which has the old Gym API. `pip install crafter numba`, of which the second makes resets quick."""

import crafter
import gymnasium
import numpy as np
from gymnasium import spaces


class Repeatable(crafter.Env):
    def _balance_chunk(self, chunk, creatures):
        """They come as a set, whose order follows their addresses in memory and so differs from run to run."""
        super()._balance_chunk(chunk, sorted(creatures, key=lambda each: tuple(each.pos)))


class Crafter(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, render_mode=None):
        self.game = Repeatable(seed=0)
        self.render_mode = render_mode
        self.action_space = spaces.Discrete(len(self.game.action_names))
        self.observation_space = spaces.Box(0, 255, (64, 64, 3), np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.game._episode = int(self.np_random.integers(2**31))  # The world follows from this number.
        return self.game.reset(), {}

    def step(self, action):
        picture, reward, is_over, info = self.game.step(action)
        has_died = not info["discount"]
        return picture, reward, has_died, is_over and not has_died, {"achievements": info["achievements"]}

    def render(self):
        """Drawing the night takes chance, which the game must not lose to a film."""
        chance = self.game._world.random
        before = chance.get_state()
        picture = self.game.render((256, 256))
        chance.set_state(before)
        return picture
