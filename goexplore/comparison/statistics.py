"""Interquartile means with bootstrap intervals (Agarwal et al., 2021), and human-normalised Atari scores.

`atari_scores.csv` has the published scores of random play and of a professional tester, after up to 30 no-ops, from
Wang et al. (2016), Dueling Network Architectures for Deep Reinforcement Learning.
"""

import csv
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from goexplore.envs.games import env_id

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
    value = _rounded(interquartile_mean(np.concatenate(strata)))
    if min(map(len, strata)) < 2:
        return Estimate(value, None, None)
    rng = np.random.default_rng(0)
    drawn = np.hstack([rng.choice(sorted(scores), (resamples, len(scores))) for scores in strata])
    return Estimate(value, *map(_rounded, np.quantile(interquartile_mean(drawn), _TAILS)))


def _rounded(number: float) -> float:
    """Without the last digits, which come from the rounding of sums."""
    return float(f"{number:.10g}")


@cache
def published() -> dict[str, tuple[float, float]]:
    """The random and the human score, by Gymnasium id."""
    rows = csv.DictReader(files(__package__).joinpath("atari_scores.csv").read_text().splitlines())
    return {env_id(row["game"]): (float(row["random"]), float(row["human"])) for row in rows}


def normalise(env: str, score: float | None) -> float | None:
    """Random play is 0, and the human 100."""
    if score is None or env not in published():
        return None
    random, human = published()[env]
    return 100 * (score - random) / (human - random)
