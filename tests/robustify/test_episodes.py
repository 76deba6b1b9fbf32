from collections import Counter

import numpy as np
import pytest

import goexplore
from goexplore import demonstrations
from goexplore.api.sources import trajectory_in
from goexplore.cells import montezuma_revenge
from goexplore.policies.policy import PolicySpec
from goexplore.policies.senses import Senses
from robustify.course import survey
from robustify.curriculum import WHOLE_GAME, Curriculum, Report, Stage, Start
from robustify.episodes import BackwardGame, sticky_frames
from robustify.settings import RobustifySettings
from robustify.shortening import Shortener

NOOP, UP, LEFT = 0, 1, 4


def test_each_frame_repeats_the_last_action_one_time_in_four():
    rng = np.random.default_rng(0)
    delays = Counter(sticky_frames(7, 3, rng).count(7) for _ in range(40_000))
    shares = [delays[frames] / 40_000 for frames in range(5)]
    assert shares == pytest.approx([3 / 4, 3 / 16, 3 / 64, 3 / 256, 1 / 256], abs=0.005)


@pytest.mark.parametrize(("wins", "start"), [(1, 50), (2, 46), (5, 42), (10, 40)])
def test_the_start_moves_back_with_success_but_not_past_its_stage(wins, start):
    curriculum = Curriculum(stages=[Stage(course=0, first=40, goal=90, start=50)])
    too_late = [Report(Start(0, 0, 80, 90, 90), True)] * 10
    reports = [Report(Start(0, 0, 55, 90, 90), number < wins) for number in range(10)]
    curriculum.record(too_late + reports, RobustifySettings(move_after=10, move_threshold=0.2, move_steps=4))
    assert curriculum.stages[0].start == start


def test_whole_games_begin_once_every_start_is_home():
    def stages_planned(start):
        curriculum = Curriculum(stages=[Stage(course=0, first=0, goal=90, start=start)])
        return {each.stage for each in curriculum.plan(16, np.random.default_rng(0))}

    assert stages_planned(4) == {0}
    assert stages_planned(0) == {0, WHOLE_GAME}


def play_until_it_ends(env, demonstrated, action):
    spec = PolicySpec(env=env, senses=Senses(obs="ram"), action_count=3, temperature=1, target=1)
    course = survey(env, demonstrated, spec.senses)
    game = BackwardGame(spec, [course], RobustifySettings(patience=1.5, spare_steps=10))
    game.take_up(None, [Start(0, 0, 0, course.length, course.length)], np.random.default_rng(0))
    steps = [game.step(action)]
    while not steps[-1].ended:
        steps.append(game.step(action))
    [report] = game.put_away()[1]
    return len(steps), steps[-1].reward, report.succeeded


def test_an_episode_ends_when_it_matches_or_falls_behind_or_dies(first_key_run):
    assert play_until_it_ends("freeway", bytes([UP] * 44), UP)[1:] == (1, True)
    steps, *outcome = play_until_it_ends("freeway", bytes([UP] * 44), NOOP)
    assert outcome == [0, False]
    assert 70 <= steps <= 44 * 1.5 + 10
    steps, *outcome = play_until_it_ends("montezuma_revenge", trajectory_in(first_key_run).actions, LEFT)
    assert outcome == [0, False]
    assert steps < 10


def test_shortening_removes_a_wait_and_keeps_the_score(first_key_run):
    found = trajectory_in(first_key_run)
    actions, score = Shortener(found.env, montezuma_revenge.cell, 0).shorten(found.actions, 60_000)
    assert len(actions) < 0.9 * len(found.actions)
    assert score == 100
    demonstrations.check(found._replace(actions=actions))


def test_training_brings_the_start_home_and_a_learner_that_stands_still_does_not(trained, crossing, tmp_path):
    control = goexplore.robustify(crossing, out=tmp_path, frames="60k", settings={"learning_rate": 1e-12})
    assert goexplore.inspect(trained)["success"] > 0.3
    assert not goexplore.inspect(control)["success"]
    starts = [start for (start,) in goexplore.query(trained, "SELECT start FROM curriculum ORDER BY frames")[1]]
    assert starts == sorted(starts, reverse=True)
    assert starts[0] > starts[-1] == 0


def test_training_on_pixels_moves_the_start_back(crossing, tmp_path):
    run = goexplore.robustify(crossing, out=tmp_path, frames="25k", settings={"obs": "pixels"})
    first, last = goexplore.query(run, "SELECT max(start), min(start) FROM curriculum")[1][0]
    assert last <= first - 12
    assert goexplore.load_policy(run).predict(np.zeros((210, 160, 3), np.uint8))[0] in range(3)
