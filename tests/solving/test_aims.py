from types import SimpleNamespace

import pytest

from goexplore.playback import without_loops
from goexplore.policies.success import Ending, SuccessRule
from robustify.aim import Aim
from robustify.solving.search import SearchAim


def ending(score, terminated=True, report=None):
    return Ending(score, 9, 0, terminated, True, report)


def test_loops_are_left_out_unless_they_win_points():
    assert without_loops("abcbdade", [0] * 8) == [5, 6, 7]
    assert without_loops("abcbd", [0, 0, -1, 0, 1]) == [0, 3, 4]
    assert without_loops("abcbd", [0, 1, 0, 0, 1]) == [0, 1, 2, 3, 4]


def test_where_steps_only_cost_keeping_up_takes_finishing():
    aim = Aim(SuccessRule(), ending(-120))
    assert [aim.is_reached(ending(*each)) for each in ((-150, True), (-151, True), (-9, False))] == [True, False, False]


@pytest.mark.parametrize(("was_reported", "keeps_up"), [(True, False), (False, True)])
def test_no_score_keeps_up_with_a_reported_success(was_reported, keeps_up):
    aim = Aim(SuccessRule(is_reported=True), ending(1, report=was_reported))
    assert aim.is_reached(ending(5, report=False)) == keeps_up
    assert aim.is_reached(ending(0, report=True))


@pytest.mark.parametrize(
    ("rule", "ending", "is_solution"),
    [
        (SuccessRule(), Ending(-80, 80, -1, True, True), True),
        (SuccessRule(), Ending(-200, 200, -1, False, True), False),
        (SuccessRule(), Ending(-80, 80, -1, False, False), False),
        (SuccessRule(threshold=-50), Ending(-80, 80, -1, True, True), True),
        (SuccessRule(is_reported=True), Ending(-2, 2, -1, True, True, False), False),
        (SuccessRule(is_reported=True), Ending(-300, 300, 0, False, False, True), True),
    ],
    ids=["better", "as usual", "unfinished", "below the threshold", "a cheap death", "reported"],
)
def test_what_is_worth_learning_for_a_policy_that_usually_loses_200(rule, ending, is_solution):
    assert SearchAim(Aim(rule, None), -200).is_solution(SimpleNamespace(ending=ending)) == is_solution
