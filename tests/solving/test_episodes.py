import pytest

from goexplore.envs.controls import Controls
from goexplore.envs.spec import Recipe
from goexplore.policies.env import Conditions
from robustify.solving.episodes import Solution, conditions_to_succeed, without_loops
from robustify.solving.layouts import Layout

CONDITIONS = Conditions(recipe=Recipe(id="CartPole-v1"), controls=Controls.of_count(2))


def solution(rewards, terminated=True, starts=()):
    return Solution(None, rewards, terminated, dict.fromkeys(starts), [])


def test_loops_are_left_out_unless_they_win_points():
    assert without_loops("abcbdade", [0] * 8) == [5, 6, 7]
    assert without_loops("abcbd", [0, 0, -1, 0, 1]) == [0, 3, 4]
    assert without_loops("abcbd", [0, 1, 0, 0, 1]) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("rewards", "terminated", "is_won"),
    [
        ([0, 0, 0.9], True, True),
        ([-1, -1, -1], True, True),
        ([-1, -1, 0], True, True),
        ([0, 0, 0], True, False),
        ([1, 1, 1], True, False),
        ([-1, -1, -100], True, False),
        ([0, 0, 1], False, False),
    ],
    ids=["vault", "flag", "acrobot", "lava", "pole", "pit", "time limit"],
)
def test_what_a_win_is(rewards, terminated, is_won):
    assert solution(rewards, terminated).is_won == is_won


@pytest.mark.parametrize(
    ("solutions", "mark", "must_finish"),
    [
        ([solution([1, 0, 10]), solution([1, 1, 10]), solution([1, 0], False)], 1.5, True),
        ([solution([-1] * 80), solution([-1] * 100)], -125, True),
        ([solution([1] * steps, False) for steps in (4, 8, 100)], 6, False),
    ],
)
def test_the_pass_mark(solutions, mark, must_finish):
    goal = conditions_to_succeed(CONDITIONS, solutions, tolerance=0.25)
    assert (goal.pass_mark, goal.must_finish) == (pytest.approx(mark), must_finish)


def test_rewards_are_shaped_if_most_steps_pay_an_amount_of_their_own():
    assert solution([-3, -2.5, -2, -2]).is_shaped
    assert not solution([-1, -1, -1, -100]).is_shaped


def test_a_start_moves_two_back_or_one_on_and_the_first_is_never_skipped():
    layout, seen = Layout(1, 0, 0, 0, 0, True, 1, 20, b"", 15, solution([1], starts=(0, 5, 10, 15))), []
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
