from collections import Counter

import numpy as np
import pytest

from goexplore.policies.env import EnvState
from robustify.curriculum import Curriculum, Stage, StageOutcome, Start
from robustify.settings import RobustifySettings
from robustify.solving.settings import SolveSettings
from tests.robustify.setups import changed

# The window ends where success rates have summed to 2, and moves by at most its own width.
TEN_STEPS = RobustifySettings(window=10, move_after=10, move_threshold=0.2)


def at(start, settings=TEN_STEPS, first=0, goal=100):
    stage = Stage(demo=0, first=first, goal=goal, start=start)
    return stage, Curriculum({0: stage}, settings)


def outcomes(steps, succeed_from):
    return [StageOutcome(0, step, succeeded=step >= succeed_from) for step in steps]


@pytest.mark.parametrize(("succeed_from", "start", "setbacks"), [(90, 82, 0), (95, 87, 0), (98, 90, 10), (100, 90, 10)])
def test_the_window_moves_to_where_the_summed_success_rate_reaches_the_threshold(succeed_from, start, setbacks):
    stage, curriculum = at(90)
    curriculum.record(outcomes(range(90, 100), succeed_from))
    assert (stage.start, stage.setbacks, stage.success_rate) == (start, setbacks, (100 - succeed_from) / 10)


def test_the_start_does_not_move_past_its_stage():
    stage, curriculum = at(90, first=85)
    curriculum.record(outcomes(range(90, 100), 0))
    assert stage.start == 85


def test_outcomes_from_an_earlier_start_point_do_not_move_the_present_one():
    stage, curriculum = at(90)
    for _ in range(5):
        curriculum.record(outcomes([*range(90, 100)] * 20, 0))
    assert stage.start == 82


def test_one_rollout_moves_the_papers_window_by_less_than_its_width():
    stage, curriculum = at(968, RobustifySettings.parse({"method": "paper"}), goal=1000)
    curriculum.record(outcomes([*range(968, 1000)] * 50, 0))
    assert stage.start == 968 + 4 - 32  # a tenth of 32 takes four steps


def test_the_start_moves_forward_again_when_the_policy_gets_worse():
    stage, curriculum = at(90)
    curriculum.record(outcomes(range(90, 100), 0))
    curriculum.record(outcomes(range(82, 92), 100))
    assert (stage.start, stage.earliest, stage.setbacks) == (84, 82, 10)  # 92 and 93 last succeeded


def test_a_long_stage_has_start_points_that_lie_apart():
    stage, curriculum = at(200, TEN_STEPS.model_copy(update={"start_points": 30}), goal=300)
    assert {step for _, step, _ in curriculum.draw(500, np.random.default_rng(0))} == {*range(200, 300, 10)}
    curriculum.record(outcomes(range(200, 300, 10), 0))
    assert stage.start == 220 - 100  # two start points, which are ten steps apart


def test_the_window_of_solve_moves_after_every_episode():
    stage, curriculum = at(45, SolveSettings.parse({}), goal=60)
    seen = []
    for step, succeeded in [(55, False), (45, True), (40, True), (30, False), (40, False), (35, True)]:
        curriculum.record([StageOutcome(0, step, succeeded)])
        seen.append(stage.start)
    assert seen == [45, 35, 30, 30, 35, 25]


def test_effort_goes_to_the_stages_that_fail():
    stages = [Stage(demo=0, first=0, goal=9, start=0, success_rate=rate) for rate in (0.9, 0.3)]
    starts = Curriculum(dict(enumerate(stages)), RobustifySettings()).draw(4000, np.random.default_rng(0))
    assert Counter(stage for stage, _, _ in starts)[1] / 4000 == pytest.approx(0.8 / (0.2 + 0.8), abs=0.02)


@pytest.mark.parametrize(("start", "share"), [(44, 0), (40, 0.7)])
def test_a_stage_that_is_home_starts_where_the_policy_arrived(start, share):
    _, curriculum = at(start, RobustifySettings(arrival_share=0.7), first=40, goal=90)
    arrival = Start(0, None, None)
    curriculum.record([arrival])
    starts = curriculum.draw(2000, np.random.default_rng(0))
    assert np.mean([each is arrival for _, _, each in starts]) == pytest.approx(share, abs=0.03)
    later = 0.2 * (1 - share) * (90 - start - 16) / (90 - start)
    assert np.mean([step >= start + 16 for _, step, _ in starts]) == pytest.approx(later, abs=0.02)


def test_an_arrival_with_a_rare_score_outlasts_those_with_a_common_one():
    _, curriculum = at(40, RobustifySettings(arrival_share=1), first=40, goal=90)
    scores = [700, *[100] * 50, *range(10)]
    curriculum.record(Start(0, EnvState(age, None, score, None), None) for age, score in enumerate(scores))
    ages = {each.state.snapshot for _, _, each in curriculum.draw(2000, np.random.default_rng(0))}
    assert ages == {0, *range(30, 61)}


def test_stages_end_at_rewards_or_with_cells_anywhere(two_crossings, to_the_key):
    [crossings], key = two_crossings.record_demos(), to_the_key.record_demos()
    goals = [stage.goal for stage in changed(two_crossings, stage_steps=10).stages([crossings])]
    assert goals == (np.flatnonzero(crossings.rewards) + 1).tolist()
    assert len(changed(to_the_key, stage_steps=30).stages(key)) > 2
    assert len(changed(to_the_key, method="paper").stages(key)) == 1


@pytest.mark.parametrize(("wins", "is_home"), [(9, True), (1, False)])
def test_a_stage_that_begins_at_home_stays_there_if_the_policy_knows_it(wins, is_home):
    stage, curriculum = at(0)
    curriculum.record([StageOutcome(0, 0, succeeded=number < wins) for number in range(10)])
    assert stage.is_home == is_home


def test_a_stage_that_release_1_had_mastered_stays_home():
    """It has no rates by step, and most of its episodes begin at the first, whose rate alone is never enough."""
    stage = Stage(demo=0, first=0, goal=100, start=0, success_rate=0.9)
    Curriculum({0: stage}, TEN_STEPS).record(outcomes([0] * 10, 0))
    assert stage.start == 0


@pytest.mark.parametrize(("method", "share"), [("default", 0.1 / 1.2), ("paper", 0.5)])
def test_a_mastered_demonstration_gets_fewer_episodes_except_in_the_paper(method, share):
    stages = [Stage(demo=0, first=0, goal=50, start=0, success_rate=1), Stage(demo=1, first=0, goal=50, start=9)]
    plan = Curriculum(dict(enumerate(stages)), RobustifySettings.parse({"method": method})).draw(
        4000, np.random.default_rng(0)
    )
    assert np.mean([stage == 0 for stage, _, _ in plan]) == pytest.approx(share, abs=0.03)


def test_stages_past_the_frontier_wait_for_those_before_them():
    rates = {0: [1, 0.5, None, 0.75, None, None], 1: [None, None, None]}  # None: it is not home
    stages = [
        Stage(demo=demo, first=0, goal=40, start=0 if rate else 9, success_rate=rate)
        for demo, each in rates.items()
        for rate in each
    ]
    everything, within_reach = (Curriculum(dict(enumerate(stages)), TEN_STEPS, frontier) for frontier in (0, 2))
    assert len(everything.needs()) == 9
    assert within_reach.needs() == {0: 0, 1: 0.5, 2: 1, 3: 0.25, 4: 1, 6: 1, 7: 1}
    assert {stage for stage, _, _ in within_reach.draw(500, np.random.default_rng(0))} == {0, 1, 2, 3, 4, 6, 7}
