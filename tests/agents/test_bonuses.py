import math

import numpy as np
import pytest
import torch

from goexplore.agents.bonuses.base import Inputs, Transitions, find_bonus
from goexplore.agents.bonuses.count import HashedCounts, indecision
from goexplore.agents.bonuses.density import Density, Forest, decayed_bonus, pseudo_count_bonus
from goexplore.agents.bonuses.prediction import surprise
from goexplore.agents.catalogue import AGENTS, BONUSES
from goexplore.agents.normalization import ReturnNormalizer, RunningMeanStd
from goexplore.agents.settings import AgentSettings
from goexplore.agents.spaces import Spaces


def bonus_named(name):
    return find_bonus(name)(Spaces("vector", (1, 4), 2), AgentSettings.parse({"agent": name, "obs": "vector"}))


def steps_to(vectors, cells=None):
    return Transitions(vectors, torch.zeros(len(vectors)).long(), vectors, cells)


def test_a_visit_is_counted_before_it_is_paid():
    bonus, steps = bonus_named("count"), steps_to(torch.zeros(5, 4), torch.tensor([7, 7, -3, 7, 7]))
    assert bonus.visit(steps, None).tolist() == pytest.approx([1, 2**-0.5, 1, 3**-0.5, 0.5])
    assert bonus.compute(steps)[0] == pytest.approx(5**-0.5)


def test_vectors_with_the_same_signs_share_a_count():
    counts = HashedCounts(3, 2)
    counts.projection = torch.tensor([[1.0, 0], [0, 1], [1, -1]])
    # The projections are (1, 2), (3, 1), (3, -1) and (-1, 2).
    paid = counts.bonuses(torch.tensor([[1.0, 2, 0], [2, 2, 1], [1, 1, 2], [0, 1, -1]]))
    assert paid.tolist() == pytest.approx([2**-0.5, 2**-0.5, 1, 1])


def test_every_bit_of_a_long_hash_counts():
    counts = HashedCounts(256, 256)
    counts.projection = torch.eye(256)
    assert counts.bonuses(torch.eye(256)).tolist() == [1] * 256


def test_a_hash_counts_the_whole_batch_before_it_pays():
    bonus, steps = bonus_named("simhash"), steps_to(torch.ones(1024, 4))
    assert [bonus.visit(steps, None).sum().item() for _ in range(2)] == pytest.approx([32, 1024 / 2048**0.5])


@pytest.mark.parametrize("name", ["rnd", "icm", "icm-pixels", "learned-hash"])
def test_a_bonus_is_computed_before_it_is_trained(name):
    torch.manual_seed(0)
    bonus, steps = bonus_named(name), steps_to(torch.randn(2, 4).repeat(512, 1))
    before = bonus.compute(steps).detach()
    paid = bonus.visit(steps, torch.Generator())
    torch.testing.assert_close(paid, before)
    torch.testing.assert_close(paid, paid[:2].repeat(512), rtol=1e-4, atol=0)  # whichever minibatch a step falls in
    assert bonus.compute(steps).mean() < 0.99 * paid.mean()


def test_indecision_is_the_mean_squared_distance_to_the_nearer_bit():
    assert indecision(torch.tensor([[0, 0.5, 0.9], [1, 0.2, 1]])) == pytest.approx((0.25 + 0.01 + 0.04) / 6)


def test_a_gain_becomes_a_pseudo_count():
    # A probability that grows by a quarter is that of a frame seen four times.
    gains = torch.tensor([math.log(1.25), 0, -1, 1000])
    assert pseudo_count_bonus(gains).tolist() == pytest.approx([4.01**-0.5, 0, 0, 10], rel=1e-5)
    assert decayed_bonus(gains * 40, updates=16).tolist() == pytest.approx([0.5, 0, 0, 1], rel=1e-5)


def test_context_trees_by_hand():
    forest = Forest(1, 2)
    first, second = forest.gains(np.array([[[0, 5]], [[3, 5]]]))
    # At first every node gives 1/8, and after one sighting (1 + 1/8) / 2.
    assert first == pytest.approx(2 * math.log(4.5))
    # The left pixel is new to the same nodes: 1/16, then 3/8. The right one is known to its root, at 9/16,
    # and new to the nodes under its new neighbour, at 1/8. Weighing those equally gives 11/32. The root's share of
    # that is 9/11, so its weight becomes 1/3 + 1/3 * 9/11. The root then gives 17/24, and the others 9/16.
    stay = 20 / 33
    assert second == pytest.approx(math.log(6) + math.log((stay * 17 / 24 + (1 - stay) * 9 / 16) / (11 / 32)))


@torch.no_grad()
def test_pixelcnn_sees_only_earlier_pixels_and_sums_over_all():
    torch.manual_seed(0)
    density, levels = Density(), torch.zeros(2, 42, 42).long()
    levels[1, 20, 10] = 7
    changed = (density(levels[:1]) != density(levels[1:])).any(dim=1).flatten().nonzero()
    assert changed.min() == 20 * 42 + 11
    for weights in density.output.parameters():
        weights.zero_()
    assert density.log_probabilities(levels).tolist() == pytest.approx([-42 * 42 * math.log(8)] * 2, rel=1e-5)


def test_surprise_is_summed_over_features():
    assert surprise(torch.tensor([[1.0, 2, 3], [0, 0, 1]]), torch.ones(2, 3)).tolist() == [2.5, 1]


def test_running_moments_match_those_of_all_the_rows():
    moments = RunningMeanStd((2,))
    moments.add(torch.tensor([[1.0, 5]]))
    moments.add(torch.tensor([[2.0, 5], [3, 5], [6, 5]]))
    assert (moments.mean.tolist(), moments.variance.tolist()) == ([3, 5], pytest.approx([3.5, 0]))


def test_bonuses_are_scaled_by_their_sums_along_time_and_not_across_environments():
    scale = ReturnNormalizer(0.5)
    scale(torch.tensor([[4.0, 0], [0, 2], [1, 1]]))  # the sums are 4, 2, 2 and 0, 2, 2
    paid = scale(torch.tensor([[1.0, 1]]))  # and go on: 2 and 2. Their variance is 1.
    assert paid.tolist() == [pytest.approx([1, 1])]
    assert scale.moments.mean == 2


def test_nothing_is_paid_until_the_sums_have_a_spread():
    scale = ReturnNormalizer(0.5)
    assert scale(torch.full((1, 3), 4.0)).tolist() == [[0, 0, 0]]
    assert scale(torch.full((1, 3), 4.0)).tolist() == [[4, 4, 4]]  # sums of 4 and 6


def test_ram_comes_as_bits_less_their_first_mean():
    inputs = Inputs(Spaces("ram", (2, 1), 3))
    assert inputs(torch.tensor([[1], [129]]).byte())[1].tolist() == [0] * 7 + [0.5]
    assert inputs(torch.tensor([[2]]).byte())[0].tolist() == [-1, 1] + [0] * 5 + [-0.5]


@pytest.mark.parametrize(("name", "obs"), [(name, obs) for name in BONUSES for obs in AGENTS[name].observations])
def test_a_bonus_pays_more_for_the_new_than_for_the_familiar(name, obs, seed):
    torch.manual_seed(seed)
    shape = {"pixels": (6, 7), "ram": (12,), "vector": (12,)}[obs]
    places = torch.randint(256, (8, *shape)).byte() if obs != "vector" else torch.randn(8, *shape)
    if obs == "pixels":
        places = places.repeat_interleave(7, dim=1).repeat_interleave(7, dim=2)
    bonus = find_bonus(name)(Spaces(obs, (1, *places.shape[1:]), 2), AgentSettings.parse({"agent": name, "obs": obs}))
    generator = torch.Generator().manual_seed(0)

    def visit(cells):
        return bonus.visit(Transitions(places[cells // 2], cells % 2, places[cells], cells), generator)

    for _ in range(30):
        visit(torch.arange(16) % 4)
    familiar, new = visit(torch.arange(8)).chunk(2)
    assert new.mean() > 2 * familiar.mean() >= 0
