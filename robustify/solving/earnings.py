"""What searching and training have each earned lately, in points for a frame. That decides how much the search counts.

A search nearly always finds a better episode than the policy's, as it may choose its luck and undo its mistakes. It
is worth its frames only if the policy is not getting there by itself, and if what it finds can be done again.
Each of the two has the benefit of the doubt, so neither is starved of the frames that would show its worth.
"""

import math
from collections import Counter

import numpy as np
from pydantic import BaseModel

_SEEDS_A_GAIN = 100  # A gain on one seed counts as this small a part of a gain in the policy's mean.
_DOUBT = 2  # deviations, by which each may be earning more than it seems to
_MOST_FAILURES = 400
_NEARLY_ALL = 0.9


class Earnings(BaseModel):
    failures: list[tuple[int, float]] = []  # the job's frames and the score, for episodes of its latest half
    progress: float = 0  # the most by which their scores may be rising, in points a frame
    has_won_points: bool = False  # Some step of a failed episode has had a reward above 0.
    largest_loss: float = 0  # of a failed episode, in points
    # Each term of these is weighted by the square of the job's frames at the time, so that old ones fade.
    searched: float = 0  # frames
    found: float = 0  # points beyond the policy's own
    repeated: float = 0  # those that were won again with other luck
    hoped: float = 0  # those that the next search may find
    in_vain: int = 0  # the latest searches in a row that ran out of cells and solved nothing

    def add_failures(self, scores: list[float], frames: int) -> None:
        """Successes are left out, as they may be owed to the search."""
        failures = [each for each in self.failures if 2 * each[0] >= frames] + [(frames, score) for score in scores]
        self.failures = failures[:: math.ceil(len(failures) / _MOST_FAILURES) or 1]
        self.progress, deviation = hopeful_slope(without_flukes(self.failures))
        self.hoped = frames**2 * _DOUBT * deviation

    def add_search(self, searched: int, frames: int) -> None:
        self.searched += frames**2 * searched

    def add_solution(self, gain: float, gain_again: float, frames: int) -> None:
        """The second gain is that of its actions, when the environment's chance goes another way."""
        gain = max(gain, 0)
        self.found += frames**2 * gain
        self.repeated += frames**2 * min(max(gain_again, -gain), gain)

    @property
    def lead(self) -> float:
        """From 0 to 1: the search's part of what both earn. If all failures score alike, it is the only hope."""
        by_search = self.found + self.hoped
        by_policy = _SEEDS_A_GAIN * self.progress * self.searched
        return by_search / (by_search + by_policy) if by_policy else 1

    @property
    def worth(self) -> float:
        """The lead, less the part of it that is luck."""
        return self.lead * (max(self.repeated / self.found, 0) if self.found else 1)


def without_flukes(points: list[tuple[int, float]]) -> list[tuple[int, float]]:
    """Where nearly all episodes score alike, the few lucky ones are no sign that rewards show the way."""
    usual, count = Counter(score for _, score in points).most_common(1)[0] if points else (0, 0)
    return [(frames, usual) for frames, _ in points] if count >= _NEARLY_ALL * len(points) else points


def hopeful_slope(points: list[tuple[int, float]]) -> tuple[float, float]:
    """That of the line through (frames, score), with its doubt added, and the scores' deviation."""
    if not points:
        return 0, 0
    frames, scores = (np.array(points, float) - points[0]).T  # Equal scores then give exactly 0.
    frames -= frames.mean()
    deviation = float(scores.std())
    if not frames.any():  # They ended together, and may have risen by as much as they differ.
        return _DOUBT * deviation / points[0][0], deviation
    slope = frames @ scores / (frames @ frames)
    return float(max(slope, 0) + _DOUBT * deviation / np.linalg.norm(frames)), deviation
