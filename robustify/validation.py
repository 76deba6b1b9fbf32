"""Evaluations during training: whole games in stock Gymnasium, on seeds that `evaluate` does not default to."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean

from pydantic import BaseModel

from goexplore.policies.evaluation import Result
from robustify.demos.prepared import PreparedDemo
from robustify.settings import RobustifySettings

_FIRST_SEED = 10**9
_TRAINING_PER_TRIAL_FRAME = 12  # so that they take less than a tenth of the frames
_SPARE_STEPS = 300


class Validation(BaseModel):
    frames: int  # of the job, once it was over
    cost: int  # in frames
    mean: float
    success: float  # the share of its episodes that matched the best demonstration


class Validations(BaseModel):
    done: list[Validation] = []

    @property
    def best(self) -> Validation | None:
        """A later one wins a tie."""
        return max(reversed(self.done), key=lambda trial: trial.mean, default=None)

    def is_due(self, frames: int, limit: float, settings: RobustifySettings) -> bool:
        """One is brought forward so as to end at the limit on frames, or the last training would be wasted."""
        if not self.done:
            return frames >= settings.trial_frames
        since, cost = frames - self.done[-1].frames, self.done[-1].cost
        spacing = max(settings.trial_frames, _TRAINING_PER_TRIAL_FRAME * cost)
        return since >= spacing or (since >= 2 * cost and frames + cost >= limit)

    def seeds(self, count: int) -> range:
        first = _FIRST_SEED + len(self.done) * count
        return range(first, first + count)

    def add(self, results: Sequence[Result], frames_before: int) -> Validation:
        cost, success = sum(result.frames for result in results), fmean(result.succeeded for result in results)
        mean = fmean(result.score for result in results)
        self.done.append(Validation(frames=frames_before + cost, cost=cost, mean=mean, success=success))
        return self.done[-1]


def patience(courses: Sequence[PreparedDemo]) -> int:
    """Steps without reward after which an episode is given up: enough for the longest leg and a few deaths."""
    legs = ([0] + [leg.last for leg in course.legs] for course in courses)
    return _SPARE_STEPS + 2 * max(b - a for ends in legs for a, b in pairwise(ends))
