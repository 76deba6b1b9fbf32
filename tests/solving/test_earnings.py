import pytest

from archive.upgrade.training import checkpoint_notes
from robustify.solving.earnings import Earnings, hopeful_slope


def test_the_slope_has_two_standard_errors_added():
    """The scores' deviation is 1, and the frames lie 10 from their mean, so the norm of those is 20."""
    assert hopeful_slope([(10, 1), (10, 1), (30, 3), (30, 3)]) == pytest.approx((0.1 + 2 / 20, 1))
    assert hopeful_slope([(10, 3), (10, 3), (30, 1), (30, 1)]) == pytest.approx((0 + 2 / 20, 1))


def test_where_all_failures_score_alike_the_search_is_the_only_hope():
    earnings = Earnings()
    earnings.add_search(5000, frames=6000)
    for frames in (7000, 8000, 9000):
        earnings.add_failures([-0.1 * 3] * 3, frames)
    assert (earnings.lead, earnings.worth) == (1, 1)


def test_the_lead_is_the_searchs_part_of_what_both_earn():
    """The search wins 30 points on a seed in 1,000 frames, which counts as 0.3. Training wins 0.9 in as many."""
    earnings = Earnings(progress=0.0009)
    earnings.add_search(1000, frames=5000)
    earnings.add_solution(30, 30, frames=5000)
    assert (earnings.lead, earnings.worth) == pytest.approx((0.25, 0.25))


@pytest.mark.parametrize(("gains_again", "worth"), [((4, 4), 1), ((9, 0), 0.5), ((3, -1), 0.25), ((0, -9), 0)])
def test_luck_is_worth_nothing(gains_again, worth):
    earnings = Earnings()
    for again in gains_again:
        earnings.add_solution(4, again, frames=1000)
    assert (earnings.lead, earnings.worth) == (1, worth)


def test_old_earnings_fade():
    earnings = Earnings()
    earnings.add_solution(1, 1, frames=1000)
    earnings.add_solution(1, 0, frames=3000)
    assert earnings.worth == pytest.approx(1 / (1 + 9))


def test_only_the_failures_of_the_latest_half_count():
    earnings = Earnings()
    for frames, score in (1000, -50), (3000, 0), (4000, 0):
        earnings.add_failures([score], frames)
    assert earnings.progress == 0


def test_the_luck_that_release_2_had_judged_is_kept():
    assert Earnings.model_validate(checkpoint_notes({"is_lucky": True})["earnings"]).worth == 0
