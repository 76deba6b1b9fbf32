import numpy as np
import pytest
import torch

from goexplore.agents.learners.dqn import margin_losses
from goexplore.policies.policy import Policy
from robustify.curriculum import cut_into_stages
from robustify.imitation import as_experience
from robustify.job import Training
from robustify.settings import RobustifySettings

pytestmark = pytest.mark.usefixtures("workers_in_process")


def test_the_margin_loss_is_zero_once_any_right_action_leads_by_the_margin():
    values = torch.tensor([[1.0, 3, 2], [1, 3, 2.75], [1, 3, 2], [5, 3, 2]])
    is_right = torch.tensor([[0, 1, 0], [0, 1, 0], [1, 0, 0], [1, 0, 1]]).bool()
    assert margin_losses(values, is_right, 0.5).tolist() == [0, 0.25, 2.5, 0]


def test_a_demonstration_is_replayed_with_trainings_rewards(two_crossings):
    _, courses, settings = two_crossings
    experience = as_experience(courses, cut_into_stages(courses, settings), 2, settings)
    assert experience.rewards[experience.ends].tolist() == [1.5, 1.5]
    assert experience.rewards.sum() == 3
    assert experience.terminals.flatten().nonzero().tolist() == [[courses[0].length - 1]]
    assert experience.views[1:, 0, -1].equal(experience.next_frames[:-1, 0])


@pytest.mark.parametrize(("weight", "copies"), [(1, True), (0, False)])
def test_a_q_learner_copies_the_demonstration_only_by_the_margin_loss(weight, copies, to_the_key):
    spec, [course], _ = to_the_key
    settings = RobustifySettings.parse({"agent": "dqn", "imitation_weight": weight, "timing_blind": False})
    spec = spec.of_game(spec.env, settings)
    training = Training(spec, [course], settings, torch.device("cpu"))
    rng, steps = np.random.default_rng(0), np.arange(course.length)
    for _ in range(200):
        training.agent.learner.optimizer.step(training._imitation.loss(training.curriculum.stages, rng))
    chosen = Policy(spec, training.agent.network).act(course.views(steps, 2), course.last_actions(steps))
    share = (training._imitation._columns[2][steps, chosen] > 0).float().mean()
    assert share > 0.9 if copies else share < 0.7
