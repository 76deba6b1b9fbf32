import math

import numpy as np
import pytest
import torch

import goexplore
from goexplore.agents.learners import planners
from goexplore.agents.learners.planners import Tally
from goexplore.agents.settings import AgentSettings

FORMS = ["parameters", "rewards"]


def rlsvi_plans(features, actions, next_features, counts, rewards, seed=0, **others):
    as_floats = [torch.tensor(each).double() for each in (features, next_features, counts, rewards)]
    steps = planners.LinearSteps(as_floats[0], torch.tensor(actions), *as_floats[1:])
    settings = AgentSettings(**others).model_copy(update={"members": 20_000})
    plans = (
        planners.rlsvi_plans(steps, max(actions) + 1, settings, torch.Generator().manual_seed(seed)).flatten(1).numpy()
    )
    return plans[0], plans[1:]


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_rlsvi_draws_from_the_posterior(form):
    # The precision is [[8, 4], [4, 4]] / 2 + 2I, and Φᵀy / 2 is [5, 4]. The third feature is never seen.
    problem = [[2, 0, 0], [1, 1, 0]], [0, 0], [[0, 0, 0]] * 2, [1, 4], [1, 8]
    best, drawn = rlsvi_plans(*problem, perturb=form, prior_variance=0.5, noise_variance=2)
    assert best == pytest.approx([0.6, 0.7, 0])
    assert drawn.mean(axis=0) == pytest.approx(best, abs=0.02)
    assert np.cov(drawn.T) == pytest.approx(np.array([[0.2, -0.1, 0], [-0.1, 0.3, 0], [0, 0, 0.5]]), abs=0.02)


def test_the_two_forms_of_rlsvi_give_one_distribution_through_backups_and_another_noise_does_not():
    rng = np.random.default_rng(0)
    problem = rng.random((8, 3)), [0, 1] * 4, rng.random((8, 3)) / 2, rng.integers(1, 5, 8), rng.normal(size=8)
    ways = [{"perturb": "parameters"}, {"perturb": "rewards"}, {"perturb": "rewards", "noise_variance": 2}]
    directions = np.concatenate([np.eye(6), rng.normal(size=(6, 6))], axis=1)
    first, second, control = (
        rlsvi_plans(*problem, seed=seed, horizon=5, **way)[1] @ directions for seed, way in enumerate(ways)
    )

    def distance(one, other):
        """Kolmogorov and Smirnov's, in the worst direction. Chance passes 0.025 once in 10,000 times."""
        order = np.concatenate([one, other]).argsort(axis=0)
        return np.abs(np.where(order < len(one), 1, -1).cumsum(axis=0)).max() / len(one)

    assert distance(first, second) < 0.025 < distance(first, control)


def test_rlsvi_backs_up_drawn_values_and_not_their_means():
    # A well-known step leads to an unknown state. The larger of two standard normals has the mean 1/√π.
    best, drawn = rlsvi_plans([[1, 0]] * 2, [0, 1], [[0, 1], [0, 0]], [1e6] * 2, [0, 0], gamma=0.5)
    assert (best[0], drawn[:, 0].mean()) == pytest.approx((0, 0.5 / math.sqrt(math.pi)), abs=0.01)


def test_a_tally_sums_repeated_steps_and_forgets_the_oldest():
    tally = Tally(most=2)
    tally.add(torch.tensor([[1], [2], [3], [2]]), torch.tensor([1.0, 2, 4, 8]), torch.tensor([7.0, 1, 0, 2]))
    assert [each.tolist() for each in tally.read(unit=2)] == [[[2], [3]], [2, 1], [10 / 2 + 3, 4 / 2]]


@pytest.fixture
def model():
    """From state 1, action 0 went thrice to state 2 and once to the end, for 1 each. From 2, action 1 ended for -4."""
    tally = Tally(10)
    steps = torch.tensor([[1, 0, 2], [2, 1, 0], [1, 0, 0], [1, 0, 2], [1, 0, 2]])
    tally.add(steps, torch.tensor([1.0, -4, 1, 1, 1]), torch.zeros(5))
    return planners.TableModel.of(tally.read(unit=1), states=3, actions=2)


def test_the_saved_plan_uses_averages_and_avoids_untried_actions(model):
    plan = planners.likeliest_plan(model, AgentSettings(gamma=0.5))
    assert plan.max(axis=1).tolist() == [0, 1 + 0.5 * 0.75 * -4, -4]


def test_intervals_narrow_with_the_root_of_the_visits():
    for_rewards, for_shares = planners.interval_widths(np.array([0, 1, 4]), states=9, scale=2)
    assert for_rewards == pytest.approx(np.array([2, 2, 1]) * math.sqrt(math.log(5 / 0.05)))
    assert for_shares == pytest.approx(3 * for_rewards)


@pytest.mark.parametrize(("width", "expected"), [(0, 2.5), (0.25, 3.625), (1, 6.75), (5, 10)])
def test_optimism_moves_probability_from_the_worst_successors(width, expected):
    shares, values = np.array([[0.5, 0.25, 0.25]]), np.array([[2.0, 5, 1]])
    assert planners.best_expectation(shares, values, 10, np.array([width])).tolist() == [expected]


def test_an_untried_action_pays_1_and_leads_to_the_best_state(model):
    plan = planners.optimistic_plan(model, AgentSettings(gamma=0.5, optimism=0))
    assert plan == pytest.approx(np.array([[0, 0], [1 + 0.5 * 0.75 * 2, 2], [2, -4]]))


def test_psrl_draws_gaussian_rewards_and_dirichlet_shares(model, monkeypatch):
    monkeypatch.setattr(planners, "_PRIOR_COUNT", 1)
    settings = AgentSettings(noise_variance=2, prior_variance=0.5).model_copy(update={"members": 20_000})
    rewards, successors, shares = planners.draw_models(model, settings, np.random.default_rng(0))
    # The precision is 2 + 4 / 2. The first share is Beta(3, 2).
    assert (rewards[:, 1, 0].mean(), rewards[:, 1, 0].var()) == pytest.approx((0.5, 0.25), abs=0.01)
    assert (shares[:, 1, 0, 0].mean(), shares[:, 1, 0, 0].var()) == pytest.approx((0.6, 0.04), abs=0.005)
    untried = [(shares * (successors == state))[:, 1, 1].sum(axis=1).mean() for state in range(3)]
    assert untried == pytest.approx([1 / 3] * 3, abs=0.01)


def test_a_table_that_fills_says_what_to_do(tmp_path):
    with pytest.raises(goexplore.GoExploreError, match="larger table_size"):
        goexplore.train(
            "CartPole-v1", out=tmp_path, workers=0, frames="1k", settings={"agent": "psrl", "table_size": 50}
        )


def test_a_plan_that_diverges_blames_a_setting_that_planners_have(tmp_path):
    settings = {"agent": "rlsvi", "gamma": 1, "horizon": 10_000, "num_envs": 2, "num_steps": 16}
    with pytest.raises(goexplore.GoExploreError, match="lower gamma or horizon"):
        goexplore.train("CartPole-v1", out=tmp_path, workers=0, frames=200, settings=settings)
