"""Human-normalised Atari scores.

`atari_scores.csv` has the published scores of random play and of a professional tester, after up to 30 no-ops, from
Wang et al. (2016), Dueling Network Architectures for Deep Reinforcement Learning.
"""

import csv
from functools import cache
from importlib.resources import files

from goexplore.envs.games import env_id


@cache
def published() -> dict[str, tuple[float, float]]:
    """The random and the human score, by Gymnasium id."""
    rows = csv.DictReader(files(__package__).joinpath("atari_scores.csv").read_text().splitlines())
    return {env_id(row["game"]): (float(row["random"]), float(row["human"])) for row in rows}


def normalise(env: str, score: float) -> float:
    """Random play is 0, and the human 100."""
    random, human = published()[env]
    return 100 * (score - random) / (human - random)
