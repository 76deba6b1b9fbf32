"""A Procgen game, in which each seed is another level. `pip install cffi gym && pip install --no-deps procgen2 gym3`"""

import struct

import gymnasium
import numpy as np
from gymnasium import spaces
from procgen import ProcgenGym3Env

ANY_LEVEL = 1_234_567_890
NEXT_LEVEL = -1  # an action


def only(level):
    """A saved state has its range of levels in this form. Changing that is quicker than making the game anew."""
    return struct.pack("ii", level, level + 1)


class Procgen(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012

    def __init__(self, game="maze", mode="easy", render_mode=None):
        options = {"start_level": ANY_LEVEL, "num_levels": 1, "distribution_mode": mode}
        self.game = ProcgenGym3Env(1, game, rand_seed=0, num_threads=0, **options)
        [self.first_state] = self.game.get_state()
        self.render_mode = render_mode
        self.action_space = spaces.Discrete(self.game.ac_space.eltype.n)
        self.observation_space = spaces.Box(0, 255, (64, 64, 3), np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        level = int(self.np_random.integers(2**31 - 1))
        self.set_state([self.first_state.replace(only(ANY_LEVEL), only(level))])
        return self.step(NEXT_LEVEL)[0], {}

    def step(self, action):
        """Procgen does not tell a time limit from another end."""
        self.game.act(np.array([action]))
        [reward], seen, [is_over] = self.game.observe()
        return seen["rgb"][0].copy(), float(reward), bool(is_over), False, {}

    def get_state(self):
        return self.game.get_state()

    def set_state(self, state):
        self.game.set_state(state)

    def render(self):
        return self.game.observe()[1]["rgb"][0].repeat(4, axis=0).repeat(4, axis=1)

    def close(self):
        self.game.close()
