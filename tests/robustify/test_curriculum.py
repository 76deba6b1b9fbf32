from collections import Counter

import numpy as np
import pytest

from goexplore.policies.env import EnvState
from goexplore.policies.evaluation import EpisodeResult
from goexplore.policies.success import Ending, SuccessRule
from robustify.curriculum import Curriculum, Outcome, SavedStart, Stage, cut_into_stages, within_reach
from robustify.settings import RobustifySettings
from robustify.validation import Validations

# The window ends where success rates have summed to 2, and moves by at most 12 steps.
TEN_STEPS = RobustifySettings(window=10, move_after=10, move_threshold=0.2, move_steps=3)


def at(start, settings=TEN_STEPS, first=0, goal=100):
    stage = Stage(demo=0, first=first, goal=goal, start=start)
    return stage, Curriculum([stage], settings)


def outcomes(steps, succeed_from):
    return [Outcome(0, step, succeeded=step >= succeed_from) for step in steps]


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


def test_a_very_long_stage_has_a_window_of_a_third_of_its_length():
    stage, curriculum = at(200, TEN_STEPS.model_copy(update={"move_steps": 0}), goal=300)
    curriculum.record(outcomes(range(200, 300, 5), 0))
    assert stage.start == 220 - 100  # two bins of ten steps


def test_effort_goes_to_the_stages_that_fail():
    stages = [Stage(demo=0, first=0, goal=9, start=0, success_rate=rate) for rate in (0.9, 0.3)]
    starts = Curriculum(stages, RobustifySettings()).plan(4000, np.random.default_rng(0)).starts
    assert Counter(each.stage for each in starts)[1] / 4000 == pytest.approx(0.8 / (0.2 + 0.8), abs=0.02)


@pytest.mark.parametrize(("start", "share"), [(44, 0), (40, 0.7)])
def test_a_stage_that_is_home_starts_where_the_policy_arrived(start, share):
    _, curriculum = at(start, RobustifySettings(arrival_share=0.7), first=40, goal=90)
    arrival = SavedStart(0, None, None)
    curriculum.record([arrival])
    starts = curriculum.plan(2000, np.random.default_rng(0)).starts
    assert np.mean([each.arrival is arrival for each in starts]) == pytest.approx(share, abs=0.03)
    later = 0.2 * (1 - share) * (90 - start - 16) / (90 - start)
    assert np.mean([each.step >= start + 16 for each in starts]) == pytest.approx(later, abs=0.02)


def test_an_arrival_with_a_rare_score_outlasts_those_with_a_common_one():
    _, curriculum = at(40, RobustifySettings(arrival_share=1), first=40, goal=90)
    scores = [700, *[100] * 50, *range(10)]
    curriculum.record(SavedStart(0, EnvState(age, None, score, None), None) for age, score in enumerate(scores))
    ages = {each.arrival.state.snapshot for each in curriculum.plan(2000, np.random.default_rng(0)).starts}
    assert ages == {0, *range(30, 61)}


def test_stages_end_at_rewards_or_with_cells_anywhere(two_crossings, to_the_key):
    [crossings], key = two_crossings.survey(), to_the_key.survey()
    goals = [stage.goal for stage in cut_into_stages([crossings], RobustifySettings(stage_steps=10))]
    assert goals == (np.flatnonzero(crossings.rewards) + 1).tolist()
    assert len(cut_into_stages(key, RobustifySettings(stage_steps=30))) > 2
    assert len(cut_into_stages(key, RobustifySettings.parse({"method": "paper"}))) == 1


def played(*scores, is_over=True):
    return [EpisodeResult(Ending(each, 5, 0, False, is_over), 5, 20, is_over, False, False, 0) for each in scores]


def test_the_best_evaluation_is_the_latest_with_the_highest_mean_and_seeds_are_never_reused():
    validations, seeds = Validations(), []
    for updates, scores in enumerate([(400, 100), (100, 400), (0, 400)]):
        seeds += validations.seeds(2)
        validations.add(played(*scores), 2, updates, frames=100 * updates)
    validations.judge(SuccessRule(given=400))
    best = validations.best
    assert (best.frames, best.cost, best.mean, best.success, best.episodes) == (100, 40, 250, 0.5, 2)
    assert len(set(seeds)) == 6
    assert min(seeds) >= 10**9


def test_a_lucky_episode_of_an_evaluation_that_was_cut_short_does_not_outrank_a_whole_one():
    validations = Validations()
    validations.add(played(1), 2, 1, frames=20)
    assert validations.add(played(1, 0), 2, 2, frames=100) is validations.best


def test_episodes_count_only_up_to_the_first_that_was_not_played_out():
    validations = Validations()
    assert validations.add(played(-3, is_over=False), 3, 1, frames=20) is None
    assert not validations.is_due(frames=200, least_between=1)
    added = validations.add([*played(7), *played(2, is_over=False), *played(1)], 3, 2, frames=400)
    assert (added.mean, added.cost, added.is_partial) == (7, 60, True)


@pytest.mark.parametrize(("wins", "is_home"), [(9, True), (1, False)])
def test_a_stage_that_begins_at_home_stays_there_if_the_policy_knows_it(wins, is_home):
    stage, curriculum = at(0)
    curriculum.record([Outcome(0, 0, succeeded=number < wins) for number in range(10)])
    assert stage.is_home == is_home


def test_a_stage_that_release_1_had_mastered_stays_home():
    """It has no rates by step, and most of its episodes begin at the first, whose rate alone is never enough."""
    stage = Stage(demo=0, first=0, goal=100, start=0, success_rate=0.9)
    Curriculum([stage], TEN_STEPS).record(outcomes([0] * 10, 0))
    assert stage.start == 0


@pytest.mark.parametrize(("method", "share"), [("default", 0.1 / 1.2), ("paper", 0.5)])
def test_a_mastered_demonstration_gets_fewer_episodes_except_in_the_paper(method, share):
    stages = [Stage(demo=0, first=0, goal=50, start=0, success_rate=1), Stage(demo=1, first=0, goal=50, start=9)]
    plan = Curriculum(stages, RobustifySettings.parse({"method": method})).plan(4000, np.random.default_rng(0))
    assert np.mean([start.stage == 0 for start in plan.starts]) == pytest.approx(share, abs=0.03)


def test_stages_past_the_frontier_wait_for_those_before_them():
    rates = {0: [1, 0.5, None, 0.75, None, None], 1: [None, None, None]}  # None: it is not home
    stages = [
        Stage(demo=demo, first=0, goal=40, start=0 if rate else 9, success_rate=rate)
        for demo, each in rates.items()
        for rate in each
    ]
    assert within_reach(stages, 2).tolist() == [True] * 5 + [False] + [True, True, False]
    assert within_reach(stages, 0).all()
    plan = Curriculum(stages, RobustifySettings(frontier=2)).plan(500, np.random.default_rng(0))
    assert {start.stage for start in plan.starts} == {0, 1, 2, 3, 4, 6, 7}


def test_the_failure_rate_is_that_of_the_stages_that_are_trained():
    stages = [Stage(demo=0, first=0, goal=9, start=0, success_rate=rate) for rate in (1, 0.5, 0.3, 0)]
    assert Curriculum(stages, RobustifySettings(frontier=1)).failure_rate == pytest.approx(1.2 / 3)
