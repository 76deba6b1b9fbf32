import math

import numpy as np
import pytest

from goexplore import registry
from goexplore.demonstrations import Demonstration
from goexplore.training.collector import Step
from robustify.curriculum import StageOutcome, Start
from robustify.demo import record
from robustify.retries import RetryingEnv
from robustify.rewards import RewardFunction
from tests.robustify.setups import changed, env_of, hold_until_it_ends, setup_of

NOOP, UP, LEFT = 0, 1, 4
CHAIN = "goexplore/Chain-10-v0"


def on_the_chain(*scores, **values):
    """Nine steps reach the far end, and each push there pays 1."""
    return setup_of(*(Demonstration(CHAIN, bytes([1] * (9 + score)), score, "") for score in scores), **values)


def test_a_stage_is_passed_by_matching_its_score_and_the_arrival_is_reported(two_crossings):
    env, _ = env_of(changed(two_crossings, stage_steps=10), start=30)
    assert hold_until_it_ends(UP, env)[-1] == Step(1 + 0.5, truncated=True)
    outcome, arrival = env.reports
    assert outcome == StageOutcome(0, start=30, succeeded=True, step=43)
    assert isinstance(arrival, Start)
    assert (arrival.stage, arrival.state.score) == (1, 1)


def test_running_out_of_time_is_a_failure_and_a_truncation(two_crossings):
    env, _ = env_of(changed(two_crossings, spare_steps=10))
    steps = hold_until_it_ends(NOOP, env)
    assert (len(steps), steps[-1]) == (math.ceil(1.5 * 43) + 10, Step(-0.1, truncated=True))
    assert env.reports == [StageOutcome(0, start=0, succeeded=False)]


def test_in_the_paper_a_lag_of_50_frames_is_terminal_and_a_success_is_a_truncation(two_crossings):
    env, [demo] = env_of(changed(two_crossings, method="paper"), start=30)
    steps = hold_until_it_ends(NOOP, env)
    assert (len(steps), steps[-1]) == (43 - 30 + 13, Step(0, terminated=True))
    env.reset()
    assert hold_until_it_ends(UP, env)[-1][1:3] == (False, True)
    assert env.episode.deadline == demo.length - 30 + 13  # the first reward did not start the clock again


def test_in_the_paper_cells_do_not_shorten_the_time_to_the_next_reward(to_the_key):
    env, [demo] = env_of(changed(to_the_key, method="paper", knowledge=True))
    assert demo.course.route.segments[0].longest_gap < demo.length == env.episode.deadline - 13


def test_in_the_paper_an_episode_goes_on_past_a_death(to_the_key):
    env, _ = env_of(changed(to_the_key, method="paper"))
    assert len(hold_until_it_ends(LEFT, env)) > 50
    assert env.simulator.lives < 6


@pytest.mark.parametrize(("retry", "recovery", "lives"), [(0.99, 0, 6), (0, 0.99, 5)])
def test_a_fall_ends_an_episode_and_the_next_retries_or_plays_on(retry, recovery, lives, to_the_key):
    env, _ = env_of(changed(to_the_key, retry_share=retry, recovery_share=recovery), mastery=1)
    steps = hold_until_it_ends(LEFT, env)
    assert len(steps) < 12 and steps[-1].terminated
    assert env.reports == [StageOutcome(0, start=0, succeeded=False)]
    env.reset()
    assert (env.simulator.lives, env.episode.start) == (lives, None)
    assert len(env.reports[1:]) == (lives == 5)  # the new life's first state is kept as an arrival
    assert not any(env.step(NOOP)[1:])


def test_a_failure_is_tried_again_even_after_an_episode_that_did_not_fail(to_the_key, monkeypatch):
    monkeypatch.setattr("robustify.retries._RETIMED_SHARE", 0)
    env, [demo] = env_of(changed(to_the_key, retry_share=0.99))
    hold_until_it_ends(LEFT, env)
    env.reset()
    assert not any(env.step(action).terminated for action in demo.actions[:3])
    env.reset()
    assert env.episode.start is None  # which a start from the plan would have


def test_a_stage_that_is_not_yet_mastered_starts_afresh_after_a_fall(to_the_key):
    env, _ = env_of(changed(to_the_key, retry_share=0, recovery_share=0.99))
    hold_until_it_ends(LEFT, env)
    env.reset()
    assert (env.simulator.lives, env.episode.start) == (6, 0)


@pytest.mark.parametrize(("idle_share", "waits"), [(0, False), (1, True)])
def test_a_retry_may_first_stand_for_a_while(idle_share, waits, to_the_key, monkeypatch):
    monkeypatch.setattr("robustify.retries._RETIMED_SHARE", idle_share)
    env, _ = env_of(changed(to_the_key, retry_share=0.99))
    hold_until_it_ends(LEFT, env)
    frames = env.simulator.frames
    env.reset()
    assert (env.simulator.frames > frames) == waits


@pytest.mark.parametrize(("stage", "succeeds"), [(0, True), (1, False)])
def test_each_demonstration_is_judged_by_its_own_score(stage, succeeds):
    env, _ = env_of(on_the_chain(5, 10, stickiness=0), stage, start=12)
    env.step(1)  # the fourth point: three quarters of 5, but not of 10
    hold_until_it_ends(0, env)
    assert [each.succeeded for each in env.reports] == [succeeds]


def test_outside_atari_cells_can_end_stages_too():
    env, _ = env_of(on_the_chain(10, stickiness=0, stage_steps=4, stage_reward=0.5), start=2)
    assert [stage.goal for stage in env.plan.stages.values()] == [4, 8, 19]
    env.plan.stages[1].start = 5  # or the episode might run on
    assert [step.reward for step in hold_until_it_ends(1, env)] == pytest.approx([0.03, 0.53])


def test_points_are_scaled_by_the_least_win_or_the_peak_return_or_as_in_the_paper():
    setup = on_the_chain(10)
    [demo] = setup.record_demos()
    demo = demo._replace(rewards=np.array([0.0, 2, 4, 12]))  # At a discount of 1/2, the returns are 3.5, 7, 10 and 12.
    game = demo._replace(course=demo.course._replace(par=None))
    usual, paper = (changed(setup, method=method, gamma=0.5).settings for method in ("default", "paper"))
    assert [RewardFunction.of([game], usual)(points) for points in (2, 12, -1, -9)] == [1, 1, -0.5, -1]
    assert RewardFunction.of([demo], usual)(-24) == -2
    assert RewardFunction.of([game], paper)(13) == pytest.approx(13 * 10 / 8.125)


def test_a_lone_environment_goes_backward_for_its_share_of_episodes():
    env, _ = env_of(on_the_chain(10, num_envs=1, backward_share=0.25), start=5)
    went_backward = [env.reset() or env.episode is not None for _ in range(400)]
    assert np.mean(went_backward) == pytest.approx(0.25, abs=0.07)


def test_in_the_paper_a_start_after_a_wait_is_not_given_that_wait_again():
    env, _ = env_of(on_the_chain(10, method="paper"), start=15)  # Its last ten steps stay on one tile.
    assert env.episode.deadline == 19 - 15 + 13


def test_a_demonstration_that_ends_early_has_the_start_points_of_its_true_length():
    setup = setup_of(Demonstration("FrozenLake-v1", bytes([1, 1, 2, 2, 1, 2]), 1, "", {"is_slippery": False}))
    demo = record(setup.make_env(), 0, bytes([1, 1, 2, 2, 1, 2, 0, 0]), most_starts=3)
    assert (demo.length, list(demo.snapshots), len(demo.played)) == (6, [0, 2, 4], 6)


def test_in_the_paper_one_environment_in_eleven_plays_plain_episodes():
    setup = on_the_chain(10, method="paper", num_envs=22)
    first, _ = env_of(setup, start=5)
    envs = [RetryingEnv(setup, number, seed=0) for number in range(22)]
    for env in envs:
        env.plan = first.plan
        env.reset()
    assert sum(env.episode is None for env in envs) == 2


@pytest.mark.parametrize("place", ["game", "chain"])
def test_a_demonstration_is_given_the_rewards_that_an_episode_gets_for_its_steps(place, to_the_key, monkeypatch):
    monkeypatch.setattr("goexplore.policies.env._STICKINESS", 0)
    monkeypatch.setattr("goexplore.policies.env.OPENINGS", 1)
    monkeypatch.setattr("robustify.env._RUNNING_ON", 1)
    setup = to_the_key if place == "game" else on_the_chain(10, stickiness=0)
    env, [demo] = env_of(setup)
    for stage in env.plan.stages.values():
        stage.start = stage.first
    paid = [env.step(action).reward for action in demo.actions]
    given = RewardFunction.of([demo], setup.settings).along(demo, [stage.goal for stage in env.plan.stages.values()])
    assert given.tolist() == pytest.approx(paid, abs=1e-6)
    assert given[demo.rewards == 0].sum() >= 8 * 0.03  # for progress


def test_the_users_own_cells_track_progress():
    setup = on_the_chain(10, stickiness=0, cells=registry.share(lambda state: {"third": state.observation.sum() // 3}))
    env, _ = env_of(setup)
    assert [env.step(action).reward for action in (1, 1, 1, 1, 1, 0)] == pytest.approx([0, 0.03, 0, 0, 0.03, -0.03])


def test_real_numbers_mark_progress_only_on_the_demonstration_itself():
    swing = Demonstration("Acrobot-v1", bytes([2] * 10), -10, "a swing")
    env, _ = env_of(setup_of(swing, stickiness=0, seeds="explored"))
    for action in (2, 2, 1, 2, 2):
        env.step(action)
    assert env.episode.tracker.furthest == 2
