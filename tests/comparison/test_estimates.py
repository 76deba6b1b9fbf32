import numpy as np
import pytest

from goexplore.comparison import statistics
from goexplore.comparison.statistics import estimate, interquartile_mean
from goexplore.envs.games import env_id, games


@pytest.mark.parametrize(
    ("scores", "expected"),
    [
        ([7], 7),
        ([1, 2, 9], 4),  # too few to drop any
        ([100, 2, 0, 4], 3),
        ([3, 1000, 1, -50, 8], 4),
        ([1, 2, 3, 4, 5, 12, 70, 800], 6),
    ],
)
def test_the_interquartile_mean_drops_a_quarter_from_each_end(scores, expected):
    assert interquartile_mean(np.array(scores)) == expected


def test_the_interval_of_three_scores():
    """Of the 27 resamples, one is all 0 and one is all 9. Each is 3.7%, which is more than a tail."""
    assert estimate([0, 3, 9]) == (4, 0, 9)


def test_the_interval_leaves_out_rare_resamples():
    """With k ones among five draws, the middle three average (k - 1) / 3. P(k >= 4) is 0.7% and P(k >= 3) is 5.8%."""
    assert estimate([0, 0, 0, 0, 1]) == pytest.approx((0, 0, 2 / 3))


def test_the_interval_holds_95_percent():
    """Of eight draws, P(k >= 4) is 1.1% with one 1, and with three P(k >= 6) is 3.6%. The middle four have k - 2."""
    assert estimate([0] * 7 + [1]).high == 0.25
    assert estimate([0] * 5 + [1] * 3).high == 1


def test_environments_are_resampled_apart():
    assert estimate([0, 0], [10, 10]) == (5, 5, 5)
    assert estimate([0, 0, 10, 10]) == (5, 0, 10)


def test_one_seed_gives_no_interval():
    assert estimate([4]) == (4, None, None)


@pytest.mark.parametrize(
    ("game", "score", "expected"),
    [("pong", -20.7, 0), ("pong", 14.6, 100), ("freeway", 7.4, 25), ("skiing", -10_717.5, 50), ("boxing", -5.9, -50)],
)
def test_a_normalised_score(game, score, expected):
    assert statistics.normalise(env_id(game), score) == pytest.approx(expected)


def test_the_published_table_names_57_real_games():
    assert len(statistics.published().keys() & set(map(env_id, games()))) == 57
