"""A MiniHack task, seen as the squares around the player, the status line, the inventory and the message.

`pip install minihack "setuptools<81"`
"""

import string

import gymnasium
import minihack  # noqa: F401  It registers the ids.
from gymnasium import spaces
from nle.env import NLE


class Seeded(gymnasium.Wrapper):
    """NetHack has generators of its own, which `reset` does not seed. Its message is text, given as bytes."""

    def __init__(self, env):
        super().__init__(env)
        message = spaces.Text(256, min_length=0, charset=string.printable)
        self.observation_space = spaces.Dict({**env.observation_space, "message": message})

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.seeds = gymnasium.utils.seeding.np_random(seed)[0]
        core, display = self.seeds.integers(2**63, size=2).tolist()
        NLE.seed(self.unwrapped, core, display, reseed=False)
        seen, _ = self.env.reset(seed=seed, options=options)
        return self.with_text(seen), {"is_success": False}

    def step(self, action):
        seen, reward, terminated, truncated, info = self.env.step(action)
        has_won = info["end_status"] == self.unwrapped.StepStatus.TASK_SUCCESSFUL
        return self.with_text(seen), reward, terminated, truncated, {"is_success": has_won}

    def with_text(self, seen):
        return seen | {"message": seen["message"].tobytes().rstrip(b"\0").decode("latin-1")}


def make(id="MiniHack-Room-Random-15x15-v0", keys="glyphs_crop,blstats,inv_glyphs"):
    return Seeded(gymnasium.make(id, observation_keys=(*keys.split(","), "message"), fix_moon_phase=True))
