import numpy as np
import pytest
import torch
from robustify.demos.cells import Landmarks
from robustify.demos.survey import survey

from goexplore import demonstrations
from goexplore.api.sources import trajectory_in
from goexplore.cells.montezuma_revenge import CLOCK, ENEMY_X, X
from goexplore.views.progress import Progress
from robustify.demos.preparation import find_shortcuts
from robustify.demos.prepared import discounted_returns
from robustify.demos.probes import Prober
from robustify.imitation import self_imitation

pytestmark = pytest.mark.usefixtures("workers_in_process")


def test_a_shortcut_saves_steps_and_keeps_the_score(first_key_run, to_the_key):
    found = trajectory_in(first_key_run)
    [shortcut], frames = find_shortcuts(found, Landmarks(found.env), 200, 0, 1, Progress(False))
    demonstrations.check(found._replace(actions=shortcut.actions))
    course = survey(found.env, found.actions, [shortcut], to_the_key.spec.preprocessor, Landmarks(found.env))
    assert course.length == len(shortcut.actions) < 0.9 * len(found.actions)
    assert course.rewards[-1] == course.rewards.sum() == 100
    assert 4 * len(found.actions) < frames < 220 * len(found.actions)


def test_the_clock_and_the_skull_are_timers_and_the_player_is_not(to_the_key):
    timers = dict(
        zip(to_the_key.spec.preprocessor.ram_bytes, Prober(to_the_key.spec).timers(to_the_key.courses), strict=False)
    )
    assert [timers[CLOCK], timers[ENEMY_X], timers[X]] == [True, True, False]


def test_all_actions_are_equal_in_mid_jump_but_not_on_the_ground(to_the_key):
    [course] = to_the_key.courses
    equal = Prober(to_the_key.spec).equal_actions(course)
    assert equal[np.arange(course.length), course.actions].all()
    assert equal.all(axis=1).any()
    assert not equal[0].all()


def test_self_imitation_copies_only_what_did_better_than_expected():
    returns = discounted_returns(np.array([0.0, 1, 4]), 0.5)
    assert returns.tolist() == [1.5, 3, 4]
    # Only the second falls short, by 2: (5 * 2 + 0.1 * 2 ** 2 / 2) / 3.
    loss = self_imitation(torch.tensor([7.0, 5, 9]), torch.tensor([2.0, 1, 4]), torch.tensor(returns))
    assert loss.item() == pytest.approx(3.4)
