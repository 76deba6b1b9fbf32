from itertools import permutations

import numpy as np
import pytest

from goexplore.policies.success import Ending, SuccessRule, read_report


def won(prize, steps, before=0):
    return Ending(before + prize, steps, prize, terminated=True, is_whole=True)


def timed_out(score, last_reward=0):
    return Ending(score, 100, last_reward, terminated=False, is_whole=True)


def inferred(*endings):
    return SuccessRule(is_searched=True).after(endings)


@pytest.mark.parametrize(
    ("endings", "mark"),
    [
        ([won(1, 20), won(1, 30), timed_out(0)], 0.05),
        ([won(0.9, 10), won(0.55, 50), won(0.19, 90), won(0, 3)], 0.045),
        ([won(0.1, 1), won(10, 12)], 0.1 + 0.05 * 9.9),
        ([won(1, 3), won(100, 37)], 1 + 0.05 * 99),
        ([won(10, 40, before=-4), won(-0.1, 70, before=-6.9)], 0.3),
        ([won(10, 30, before=3), timed_out(4)], 4 + 0.05 * 9),
    ],
    ids=["vault", "minigrid", "paid death", "small prize", "time is up", "coins on the way"],
)
def test_a_single_best_prize_gives_a_mark_whatever_the_order(endings, mark):
    for order in permutations(endings):
        assert inferred(*order).mark == pytest.approx(mark)


def test_a_consolation_for_running_out_of_time_is_no_slow_win():
    assert inferred(won(10, 12), won(10, 20), won(2, 100)).mark == pytest.approx(2.4)


@pytest.mark.parametrize(
    "endings",
    [
        [timed_out(0)],
        [won(-1, 80, before=-79)],
        [won(1, 200, before=199)],
        [won(90, 30, before=2700), won(-60, 30, before=-1700)],
        [won(5, 30, before=-900)],
        [won(2, 9, before=20), timed_out(15)],
        [won(9.5, 20), won(10, 20)],
    ],
    ids=["nothing", "only costs", "pole", "trade", "a loss", "mostly coins", "near prizes"],
)
def test_no_success_is_defined_where_the_endings_leave_doubt(endings):
    rule = inferred(*endings)
    assert (rule.source, rule.mark, rule.share(endings), rule.describe()) == (None, None, None, None)


def test_nothing_is_inferred_from_a_policys_own_episodes_alone():
    assert SuccessRule().after([won(1, 3)]).source is None


def test_the_user_comes_first_then_the_report_then_the_threshold():
    ending = won(10, 5)._replace(report=False)
    rule = inferred(ending).model_copy(update={"given": 9, "threshold": 11})
    seen = []
    for update in ({}, {"given": None}, {"is_reported": False}, {"threshold": None}):
        rule = rule.model_copy(update=update)
        seen.append((rule.source, rule.mark, rule.is_met(ending)))
    assert seen == [("given", 9, True), ("reported", None, False), ("threshold", 11, False), ("inferred", 0.5, True)]
    assert "inferred" in rule.describe()


def test_an_episode_that_was_cut_short_has_not_met_a_mark_of_costs():
    cut = Ending(-40, 40, -1, terminated=False, is_whole=False)
    assert SuccessRule(threshold=-110).share([cut, cut._replace(is_whole=True)]) == 0.5


@pytest.mark.parametrize(
    ("info", "report"),
    [
        ({"is_success": np.float32(1)}, True),
        ({"success": np.array([False])}, False),
        ({"success": 0.4}, False),
        ({"success": "no"}, None),
        ({"success": [True, False]}, None),
        (None, None),
    ],
)
def test_what_info_reports(info, report):
    assert read_report(info) is report
