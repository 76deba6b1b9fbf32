"""What an episode must do to keep up with a demonstration. This steers training, and is not reported as a success."""

from typing import NamedTuple, Self

from goexplore.policies.success import Ending


class Par(NamedTuple):
    score: float
    must_terminate: bool  # Where steps only cost, running out of time is not keeping up.

    @classmethod
    def of(cls, score: float, terminated: bool, tolerance: float) -> Self:
        """For a demonstration that ends so. An episode may miss its score by the share `tolerance`."""
        return cls(score - tolerance * abs(score), terminated and score <= 0)

    def is_met(self, score: float, terminated: bool) -> bool:
        return score >= self.score and (terminated or not self.must_terminate)

    def is_met_by(self, ending: Ending) -> bool:
        return ending.has_scored(self.score) and self.is_met(ending.score, ending.terminated)
