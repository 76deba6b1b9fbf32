import pytest

from goexplore.policies.success import Ending, SuccessRule
from robustify.par import Par
from robustify.solving.episodes import Aim, without_loops
from robustify.solving.layouts import Layout, forget_starts


def layout_with(starts, start, number=1):
    return Layout(number, 0, 0, 0, 0, True, 1, 20, b"", start, dict.fromkeys(starts))


def test_loops_are_left_out_unless_they_win_points():
    assert without_loops("abcbdade", [0] * 8) == [5, 6, 7]
    assert without_loops("abcbd", [0, 0, -1, 0, 1]) == [0, 3, 4]
    assert without_loops("abcbd", [0, 1, 0, 0, 1]) == [0, 1, 2, 3, 4]


def test_where_steps_only_cost_keeping_up_takes_finishing():
    par = Par.of(-120, terminated=True, tolerance=0.25)
    assert [par.is_met(*each) for each in ((-150, True), (-151, True), (-9, False))] == [True, False, False]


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
    assert Aim(rule, None, -200).is_solution(ending) == is_solution


def test_only_the_newest_unmastered_layouts_keep_their_states():
    layouts = [layout_with([0], start=-1 if number % 2 else 0, number=number) for number in range(1, 201)]
    forget_starts(layouts)
    assert [each.id for each in layouts if each.starts] == list(range(74, 201, 2))


def test_a_start_moves_two_back_or_one_on_and_the_first_is_never_skipped():
    layout, seen = layout_with((0, 5, 10, 15), start=15), []
    for step, succeeded in [
        (15, False),
        (15, True),
        (15, True),
        (5, False),
        (10, True),
        (0, False),
        (5, True),
        (0, True),
    ]:
        layout.move(step, succeeded)
        seen.append(layout.start)
    assert seen == [15, 5, 5, 10, 0, 5, 0, -1]
