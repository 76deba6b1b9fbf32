"""How a policy is put to the test outside Atari: on which seeds, with what noise, and what counts as success."""

from typing import Any

import numpy as np
from pydantic import BaseModel

from goexplore.envs.controls import Controls
from goexplore.envs.gym import GymSimulator
from goexplore.envs.spec import Recipe


class Conditions(BaseModel, frozen=True):
    recipe: Recipe
    controls: Controls
    noise: float = 0  # the chance that a discrete action sticks, or the deviation added to a continuous one
    new_seeds: bool = True
    pass_mark: float | None = None
    must_finish: bool = False  # where steps only cost, running out of time is no success

    def begin(self, simulator: GymSimulator, seed: int) -> None:
        """On the explored seed only the start is the same: chance after it is new."""
        if self.new_seeds:
            simulator.reset(seed)
        else:
            simulator.reset()
            simulator.reseed(seed)

    def disturb(self, action: Any, held: Any, rng: np.random.Generator) -> Any:
        """What happens in place of an agent's action. `held` is what happened last, or None."""
        if self.controls.is_continuous:
            return np.clip(action, -1, 1) + rng.normal(0, self.noise, len(action))
        return held if held is not None and rng.random() < self.noise else action

    def is_success(self, score: float, has_terminated: bool) -> bool:
        return self.pass_mark is not None and score >= self.pass_mark and (has_terminated or not self.must_finish)

    def describe_noise(self) -> str:
        if not self.noise:
            return "no noise"
        return f"action noise {self.noise:g}" if self.controls.is_continuous else f"sticky actions {self.noise:g}"
