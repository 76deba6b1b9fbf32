"""What training and searching try for. It steers them, and is never reported as a success."""

import math
from typing import NamedTuple

from goexplore.policies.success import Ending, SuccessRule

_TOLERANCE = 0.25  # An episode keeps up with a demonstration if it misses its score by no more than this share.


class Aim(NamedTuple):
    """To succeed, or else to keep up with a demonstration whose ending is the `par`."""

    rule: SuccessRule
    par: Ending | None

    @property
    def least_score(self) -> float:
        """That keeps up. None does if the environment has reported the demonstration's success."""
        par = self.par
        if par is None or (par.report and self.rule.source == "reported"):
            return math.inf
        return par.score - _TOLERANCE * abs(par.score)

    def is_reached(self, ending: Ending) -> bool:
        """Where steps only cost, running out of time is not keeping up with a demonstration that terminates."""
        must_terminate = self.par is not None and self.par.terminated and self.par.score <= 0
        keeps_up = ending.has_scored(self.least_score) and (ending.terminated or not must_terminate)
        return keeps_up or self.rule.is_met(ending)
