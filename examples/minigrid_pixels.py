"""MiniGrid and BabyAI as the picture that the player sees, in place of its symbols. `pip install minigrid`"""

import gymnasium
from minigrid.wrappers import ImgObsWrapper, RGBImgPartialObsWrapper


def make(id="MiniGrid-DoorKey-8x8-v0", render_mode=None):
    return ImgObsWrapper(RGBImgPartialObsWrapper(gymnasium.make(id, render_mode=render_mode)))
