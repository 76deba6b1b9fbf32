from collections import Counter

import numpy as np
import pytest

from goexplore.policies.evaluation import Result
from robustify.curriculum import Curriculum, Outcome, SavedStart, Stage, cut_into_stages
from robustify.settings import RobustifySettings
from robustify.validation import Validations


@pytest.mark.parametrize(("wins", "start", "setbacks"), [(1, 50, 10), (2, 46, 0), (5, 42, 0), (10, 40, 0)])
def test_the_start_moves_back_with_success_but_not_past_its_stage(wins, start, setbacks):
    stage = Stage(course=0, first=40, goal=90, start=50)
    curriculum = Curriculum([stage], RobustifySettings(move_after=10, move_threshold=0.2, move_steps=4))
    curriculum.record(Outcome(0, number < wins) for number in range(10))
    assert (stage.start, stage.setbacks) == (start, setbacks)


def test_effort_goes_to_the_stages_that_fail():
    stages = [Stage(course=0, first=0, goal=9, start=0, success_rate=rate) for rate in (0.9, 0.3)]
    drawn = Counter(
        each.stage for each in Curriculum(stages, RobustifySettings()).plan(4000, np.random.default_rng(0))[1]
    )
    assert drawn[1] / 4000 == pytest.approx(0.8 / (0.2 + 0.8), abs=0.02)


@pytest.mark.parametrize(("start", "share"), [(44, 0), (40, 0.7)])
def test_a_stage_that_is_home_starts_where_the_policy_arrived(start, share):
    curriculum = Curriculum([Stage(course=0, first=40, goal=90, start=start)], RobustifySettings(arrival_share=0.7))
    arrival = SavedStart(0, b"", None, 0, None)
    curriculum.record([arrival])
    starts = curriculum.plan(2000, np.random.default_rng(0)).starts
    assert np.mean([each.at is arrival for each in starts]) == pytest.approx(share, abs=0.03)
    assert all(each.is_judged == (each.at < start + 16) for each in starts if each.at is not arrival)


def test_stages_end_at_rewards_or_with_landmarks_anywhere(two_crossings, to_the_key):
    [course] = two_crossings.courses
    goals = [stage.goal for stage in cut_into_stages([course], RobustifySettings(stage_steps=10))]
    assert goals == (np.flatnonzero(course.rewards) + 1).tolist()
    assert len(cut_into_stages(to_the_key.courses, RobustifySettings(stage_steps=30))) > 2
    assert len(cut_into_stages(to_the_key.courses, RobustifySettings.parse({"method": "paper"}))) == 1


def test_the_best_trial_is_the_latest_with_the_highest_mean_and_seeds_are_never_reused():
    trials, seeds = Validations(), []
    for frames, scores in enumerate([(400, 100), (100, 400), (0, 400)]):
        seeds += trials.seeds(2)
        trials.add([Result(score, 5, False, 20, score >= 400) for score in scores], frames)
    assert trials.best.model_dump() == {"frames": 1 + 40, "cost": 40, "mean": 250, "success": 0.5}
    assert len(set(seeds)) == 6
    assert min(seeds) >= 10**9
