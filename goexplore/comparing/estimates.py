"""Interquartile means with bootstrap intervals, as Agarwal et al. (2021) advise for a handful of seeds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_TAILS = (0.025, 0.975)


class Estimate(NamedTuple):
    value: float
    low: float | None
    high: float | None


def interquartile_mean(scores: NDArray[Any]) -> Any:
    """Along the last axis. A quarter of the scores, rounded down, is dropped from each end."""
    count = scores.shape[-1]
    return np.sort(scores)[..., count // 4 : count - count // 4].mean(-1)


def estimate(*strata: Sequence[float], resamples: int = 10_000) -> Estimate:
    """A stratum is one environment's scores, and is resampled on its own. One seed gives no interval."""
    value = float(interquartile_mean(np.concatenate(strata)))
    if min(map(len, strata)) < 2:
        return Estimate(value, None, None)
    rng = np.random.default_rng(0)
    drawn = np.hstack([rng.choice(sorted(scores), (resamples, len(scores))) for scores in strata])
    low, high = np.quantile(interquartile_mean(drawn), _TAILS).tolist()
    return Estimate(value, low, high)
