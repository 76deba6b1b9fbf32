"""What counts as a success. Training, its evaluations and `evaluate` all ask this one rule."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel

from goexplore.errors import GoExploreError
from goexplore.units import format_score

Source = Literal["given", "reported", "threshold", "demonstration", "inferred"]

_REPORT_KEYS = ("is_success", "success")  # of `info`, as Stable-Baselines3 and Gymnasium-Robotics name them

# A prize leaves doubt if other points add up to more than the first of these shares of the best score, or if those
# and a lesser prize add up to more than the second.
_MOST_OTHER_POINTS, _MOST_WITHOUT_PRIZE = 0.5, 0.8
_LEAST_SHARE_OF_PRIZE = 0.05  # A slow win may pay far less than a quick one. In MiniGrid it pays a tenth.


class Ending(NamedTuple):
    """How an episode ended."""

    score: float
    steps: int
    last_reward: float
    terminated: bool
    is_whole: bool  # The environment ended it, and it was not cut short.
    report: bool | None = None  # The last thing that `info` said about success, if it said anything.

    @property
    def prize(self) -> float:
        """The reward with which it terminated, unless that or the whole score is no gain."""
        return self.last_reward if self.terminated and self.last_reward > 0 and self.score > 0 else 0

    def has_scored(self, mark: float) -> bool:
        """An episode that was cut short has yet to pay its costs, so it can only have reached a positive mark."""
        return self.score >= mark and (self.is_whole or mark > 0)


def read_report(info: Mapping[str, Any] | None) -> bool | None:
    """Whether the environment says that the task is achieved, or None if it does not say."""
    for key in _REPORT_KEYS:
        if info and key in info:
            value = np.asarray(info[key])
            if value.size == 1 and value.dtype.kind in "biuf":
                return bool(value.item() >= 1)
    return None


class Prizes(BaseModel, frozen=True):
    """What the endings so far show about the prize for finishing, if the task has one.

    One prize either is always the same, or falls as the episode grows longer. Any other is a lesser prize.
    """

    best: float = 0
    fewest_steps: int = 0  # of the episodes that won the best prize
    most_steps: int = 0
    lesser: float = 0  # the largest prize that is not the best one won slowly
    other_points: float = 0  # the most that an episode has scored apart from a prize
    best_score: float = 0  # of an episode with a prize

    def after(self, ending: Ending) -> Self:
        prize = ending.prize
        steps = ending.steps
        found: dict[str, float] = {"other_points": max(self.other_points, ending.score - prize)}
        if prize:
            found["best_score"] = max(self.best_score, ending.score)
        is_fixed = self.fewest_steps < self.most_steps
        if prize > self.best:
            found |= {"best": prize, "fewest_steps": steps, "most_steps": steps}
            if is_fixed or steps >= self.fewest_steps:
                found["lesser"] = self.best
        elif prize and prize == self.best:
            found |= {"fewest_steps": min(self.fewest_steps, steps), "most_steps": max(self.most_steps, steps)}
        elif is_fixed or steps <= self.most_steps:
            found["lesser"] = max(self.lesser, prize)
        return self.model_copy(update=found)

    @property
    def mark(self) -> float | None:
        """A score that takes the best prize to reach, or None if the endings leave doubt."""
        without_prize = self.other_points + self.lesser
        if (
            not self.best
            or self.other_points > _MOST_OTHER_POINTS * self.best_score
            or without_prize > _MOST_WITHOUT_PRIZE * self.best_score
        ):
            return None
        return without_prize + _LEAST_SHARE_OF_PRIZE * (self.best_score - without_prize)


class SuccessRule(BaseModel, frozen=True):
    """The first of these that is known decides."""

    given: float | None = None  # the user's score
    is_reported: bool = False  # The environment's `info` says what a success is.
    threshold: float | None = None  # the environment's `reward_threshold`
    demonstrated: float | None = None  # in a game: the score of the best demonstration
    prizes: Prizes = Prizes()
    # A search has looked for better endings. A policy's own episodes say nothing about what it has missed.
    is_searched: bool = False

    @property
    def source(self) -> Source | None:
        known: dict[Source, bool] = {
            "given": self.given is not None,
            "reported": self.is_reported,
            "threshold": self.threshold is not None,
            "demonstration": self.demonstrated is not None,
            "inferred": self.is_searched and self.prizes.mark is not None,
        }
        return next((source for source, is_known in known.items() if is_known), None)

    @property
    def mark(self) -> float | None:
        """The least score of a success. It is None if the environment reports successes, or nothing defines them."""
        source = self.source
        if source is None or source == "reported":
            return None
        marks = self.given, self.threshold, self.demonstrated, self.prizes.mark
        return next(mark for mark in marks if mark is not None)

    def in_environment(self, simulator: Any) -> Self:
        """With what an environment that has just been reset says."""
        spec = simulator.env.spec
        threshold = None if spec is None or spec.reward_threshold is None else float(spec.reward_threshold)
        is_reported = self.is_reported or read_report(simulator.info) is not None
        return self.model_copy(update={"threshold": threshold, "is_reported": is_reported})

    def after(self, endings: Iterable[Ending]) -> Self:
        """With what these show. Some environments report only at an episode's end, and a better prize may turn up."""
        prizes = self.prizes
        is_reported = self.is_reported
        for ending in endings:
            prizes = prizes.after(ending)
            is_reported |= ending.report is not None
        return self.model_copy(update={"prizes": prizes, "is_reported": is_reported})

    def is_met(self, ending: Ending) -> bool:
        if self.source == "reported":
            return bool(ending.report)
        mark = self.mark
        return mark is not None and ending.has_scored(mark)

    def share(self, endings: Iterable[Ending]) -> float | None:
        """The share of these that are successes, or None if nothing defines one."""
        verdicts = list(map(self.is_met, endings))
        return sum(verdicts) / len(verdicts) if verdicts and self.source else None

    def describe(self) -> str | None:
        """This completes "An episode succeeds if it"."""
        if self.source is None:
            return None
        if self.source == "reported":
            return "ends with a success in the environment's info"
        origin = {
            "given": "as --success says",
            "threshold": "the environment's reward_threshold",
            "demonstration": "inferred from the demonstration, which wins as much",
            "inferred": "inferred from the best prize that was found",
        }[self.source]
        return f"scores at least {format_score(self.mark or 0)} ({origin})"


def no_success_defined(env: str) -> GoExploreError:
    return GoExploreError(
        f"--until success needs --success SCORE here: {env} reports no success, has no reward_threshold, "
        "and its endings show no single prize."
    )
