"""The backward algorithm's reward. Episodes, imitation and the demonstrations in a replay buffer all get it here."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from goexplore.agents.spaces import Array
from robustify.demo import Demo
from robustify.settings import RobustifySettings

_PAPERS_MEAN_RETURN = 10


def discounted_returns(rewards: Array, gamma: float) -> Array:
    returns = rewards.astype(float)
    for step in reversed(range(len(returns) - 1)):
        returns[step] += gamma * returns[step + 1]
    return returns


def _sizes_of_returns(demos: Sequence[Demo], gamma: float) -> Array:
    return np.concatenate([abs(discounted_returns(demo.rewards, gamma)) for demo in demos])


def peak_return(demos: Sequence[Demo], gamma: float) -> float:
    return float(_sizes_of_returns(demos, gamma).max()) or 1


@dataclass(frozen=True)
class RewardFunction:
    """With these defaults it is the environment's own reward."""

    unit: float = 1  # in points
    limit: float = math.inf  # in units
    progress_reward: float = 0
    stage_reward: float = 0
    failure_penalty: float = 0

    @classmethod
    def of(cls, demos: Sequence[Demo], settings: RobustifySettings) -> Self:
        """Each win of a game is worth 1. Where only the final score counts, the demonstrations' values reach 1."""
        shaping = settings.progress_reward, settings.stage_reward, settings.failure_penalty
        points = np.concatenate([demo.rewards for demo in demos])
        if settings.is_paper:
            returns = _sizes_of_returns(demos, settings.gamma)
            return cls(float(returns.mean()) / _PAPERS_MEAN_RETURN or 1, math.inf, *shaping)
        if all(demo.course.par for demo in demos):
            return cls(peak_return(demos, settings.gamma), math.inf, *shaping)
        return cls(float(points[points > 0].min()), 1, *shaping)

    def __call__(self, points: float, progress: int = 0, passed: bool = False, failed: bool = False) -> float:
        scaled = min(max(points / self.unit, -self.limit), self.limit)
        return scaled + self.progress_reward * progress + self.stage_reward * passed - self.failure_penalty * failed

    def along(self, demo: Demo, goals: Sequence[int]) -> Array:
        """[length]: what an episode would get for the demonstration's very steps. Its stages end at these goals."""
        course = demo.course
        tracker = course.tracker_at(0)
        ahead = [course.progress[goal] for goal in reversed(goals[:-1])]
        rewards = []
        for step, (cell, points) in enumerate(zip(demo.cells[1:], demo.rewards, strict=True), start=1):
            progress = tracker.follow(course.route, cell, points)
            passed = bool(ahead) and tracker.furthest >= ahead[-1]
            if passed:
                ahead.pop()
            rewards.append(self(points, progress, passed or step == demo.length))
        return np.array(rewards, np.float32)
