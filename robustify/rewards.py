"""Phase 2's reward. Episodes, imitation and the demonstrations in a replay buffer all get theirs from here."""

import math
from collections.abc import Sequence

import numpy as np

from goexplore.agents.spaces import Array
from robustify.demos.prepared import PreparedDemo
from robustify.settings import RobustifySettings

_PAPERS_MEAN_RETURN = 10


def discounted_returns(rewards: Array, gamma: float) -> Array:
    returns = rewards.astype(float)
    for step in reversed(range(len(returns) - 1)):
        returns[step] += gamma * returns[step + 1]
    return returns


class RewardFunction:
    def __init__(self, demos: Sequence[PreparedDemo], settings: RobustifySettings) -> None:
        self._settings, points = settings, np.concatenate([demo.rewards for demo in demos])
        returns = np.abs(np.concatenate([discounted_returns(demo.rewards, settings.gamma) for demo in demos]))
        wins = points[points > 0] if (points > 0).any() else [-points.sum() / len(demos)]
        units = {
            "least": np.min(wins),
            "median": np.median(wins),
            "peak": returns.max(),
            "paper": returns.mean() / _PAPERS_MEAN_RETURN,
        }
        self._unit = float(units[settings.reward_scale]) or 1
        self._limit = 1 if settings.reward_scale in ("least", "median") else math.inf

    def __call__(self, points: float, progress: int = 0, passed: bool = False, failed: bool = False) -> float:
        settings, scaled = self._settings, min(max(points / self._unit, -self._limit), self._limit)
        return (
            scaled
            + settings.progress_reward * progress
            + settings.stage_reward * passed
            - settings.failure_penalty * failed
        )

    def along(self, demo: PreparedDemo, goals: Sequence[int]) -> Array:
        """[length]: what an episode would get for the demonstration's very steps. Its stages end at these goals."""
        tracker, rewards = demo.tracker_at(0), []
        ahead = [demo.progress[goal] for goal in reversed(goals[:-1])]
        for step, (cell, points) in enumerate(zip(demo.cells[1:], demo.rewards, strict=True), start=1):
            progress = tracker.follow(demo.route, cell, points)
            passed = bool(ahead) and tracker.furthest >= ahead[-1]
            if passed:
                ahead.pop()
            rewards.append(self(points, progress, passed or step == demo.length))
        return np.array(rewards, np.float32)
