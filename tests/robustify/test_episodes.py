from collections import Counter

import numpy as np
import pytest

from goexplore.envs.atari import sticky_frames
from robustify.curriculum import Outcome, Plan, SavedStart, Start, cut_into_stages
from robustify.env import BackwardGame
from robustify.settings import RobustifySettings

NOOP, UP, LEFT = 0, 1, 4


def test_each_frame_repeats_the_last_action_one_time_in_four():
    rng = np.random.default_rng(0)
    delays = Counter(sticky_frames(7, 3, rng).count(7) for _ in range(40_000))
    shares = [delays[frames] / 40_000 for frames in range(5)]
    assert shares == pytest.approx([3 / 4, 3 / 16, 3 / 64, 3 / 256, 1 / 256], abs=0.005)


def hold_until_it_ends(action, setup, start=0, mastery=0, **changes):
    settings = RobustifySettings(**changes)
    game = BackwardGame(setup.spec, setup.courses, settings)
    plan = Plan(cut_into_stages(setup.courses, settings), [Start(0, start, is_judged=True)])
    if mastery:
        plan.stages[0].start, plan.stages[0].success_rate = 0, mastery
    game.take_up(None, plan, np.random.default_rng(0))
    steps = [game.step(action)]
    while not steps[-1].ended:
        steps.append(game.step(action))
    return game, steps, game.put_away()[1]


def test_a_stage_is_passed_by_matching_its_score_and_the_arrival_is_reported(two_crossings):
    _, steps, [outcome, arrival] = hold_until_it_ends(UP, two_crossings, start=30, stage_steps=10)
    assert steps[-1] == (1 + 0.5, True, True)
    assert outcome == Outcome(0, succeeded=True, step=43)
    assert isinstance(arrival, SavedStart)
    assert (arrival.stage, arrival.position.score) == (1, 1)


def test_an_episode_that_makes_no_progress_runs_out_of_time(two_crossings):
    _, steps, reports = hold_until_it_ends(NOOP, two_crossings, patience=2, spare_steps=10)
    assert len(steps) == 2 * two_crossings.courses[0].legs[0].last + 10
    assert steps[-1] == (-0.1, True, False)
    assert reports == [Outcome(0, succeeded=False)]


@pytest.mark.parametrize(("retry", "recovery", "lives"), [(0.99, 0, 6), (0, 0.99, 5)])
def test_a_fall_ends_an_episode_and_the_next_retries_or_plays_on(retry, recovery, lives, to_the_key):
    game, steps, reports = hold_until_it_ends(LEFT, to_the_key, mastery=1, retry_share=retry, recovery_share=recovery)
    assert len(steps) < 10
    assert reports == [Outcome(0, succeeded=False)]
    game.begin()
    assert game.simulator.lives == lives
    assert not game.put_away()[0].episode.is_judged
    assert not game.step(NOOP).ended


def test_a_stage_that_is_not_yet_mastered_starts_afresh_after_a_fall(to_the_key):
    game, _, _ = hold_until_it_ends(LEFT, to_the_key, retry_share=0, recovery_share=0.99)
    game.begin()
    assert game.simulator.lives == 6
    assert game.put_away()[0].episode.is_judged


@pytest.mark.parametrize(("idle_share", "waits"), [(0, False), (1, True)])
def test_a_retry_may_first_stand_for_a_while(idle_share, waits, to_the_key):
    game, _, _ = hold_until_it_ends(LEFT, to_the_key, retry_share=0.99, idle_share=idle_share)
    frames = game.simulator.frames
    game.begin()
    assert (game.simulator.frames > frames) == waits
