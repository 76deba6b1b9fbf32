import random

import gymnasium
from vault import make_env as make_vault


class Slippery(gymnasium.ActionWrapper):
    """One action in five is a random one. No seed decides which, and the generator cannot be copied."""

    def __init__(self, env):
        super().__init__(env)
        self.chance = random.SystemRandom()

    def action(self, action):
        return self.chance.randrange(4) if self.chance.random() < 0.2 else action


def make_env(length=24, render_mode=None):
    return Slippery(make_vault(length, render_mode))
