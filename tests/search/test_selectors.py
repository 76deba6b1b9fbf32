import json
from collections import Counter

import numpy as np
import pytest

from archive.memory import Archive
from archive.trajectories import Segment, State
from goexplore.envs.controls import Controls
from goexplore.search.explorers import EXPLORERS
from goexplore.search.merge import widen
from goexplore.search.selectors import SELECTORS
from goexplore.search.selectors.frontier import ExploredEdges
from goexplore.settings import ExploreSettings


def add(archive, *, seen=0, area="", progress=0, **features):
    state = State(Segment(len(archive.cells), None, 0, b""), 0, 0)
    text = json.dumps(features) if features else None
    cell = archive.add_cell(str(len(archive.cells)).encode(), text, archive.region(area, progress), state)
    cell.seen = seen
    return cell


def draw(archive, name, count):
    selector, rng, chosen = SELECTORS[name](archive), np.random.default_rng(0), Counter()
    for _ in range(count):
        cell = selector.choose(rng)
        archive.plan(cell, False)
        selector.update([cell])
        chosen[cell] += 1
    return chosen


def test_the_paper_draws_by_the_inverse_root_of_visits():
    archive = Archive()
    cells = [add(archive, seen=seen) for seen in (0, 3, 15)]
    chosen = draw(archive, "paper", 7000)
    assert [chosen[cell] for cell in cells] == pytest.approx([4000, 2000, 1000], rel=0.07)


def test_the_papers_bonuses_for_montezuma():
    archive = Archive()
    place = {"seen": 3, "level": 1, "room": 1, "y": 0}
    cells = [add(archive, x=x, keys=keys, **place) for x, keys in ((4, 0), (5, 0), (5, 1))]
    # 1/2 for visits, 0.1 for each side without a cell of the same keys, 1 for the most keys in its place.
    assert list(map(SELECTORS["paper"](archive).weight, cells)) == pytest.approx([1.6, 0.6, 1.7])


def test_a_room_of_many_cells_does_not_take_all_the_effort():
    archive = Archive()
    for _ in range(100):
        add(archive, area="large")
    lone = add(archive, area="small")
    assert draw(archive, "frontier", 1000)[lone] > 100 > draw(archive, "paper", 1000)[lone]


@pytest.mark.parametrize(("attempts", "first_rollouts"), [({}, 50), ({"room=0|": -1}, 0)], ids=["no routes", "routes"])
def test_a_room_that_was_explored_with_less_progress_waits_for_a_new_one(attempts, first_rollouts):
    archive = Archive()
    add(archive, area="known", seen=10**6).region.chosen = 1000
    known, _ = add(archive, area="known", progress=0.5), add(archive, area="new", progress=0.5)
    known.region.attempts = attempts
    assert draw(archive, "frontier", 100)[known] == first_rollouts


def test_the_frontier_favours_progress_but_forgets_nothing():
    archive = Archive()
    behind, ahead = add(archive, area="a"), add(archive, area="b", progress=1)
    chosen = draw(archive, "frontier", 1000)
    assert chosen[ahead] > 1.5 * chosen[behind] > 0


def test_the_papers_explorer_repeats_its_action_19_times_in_20():
    class Game:
        controls = Controls.of_count(18)

    settings = ExploreSettings(rollout_steps=27_000)
    actions = np.array(list(EXPLORERS["random"](Game, settings, np.random.default_rng(0))))
    assert np.mean(actions[1:] != actions[:-1]) == pytest.approx(0.05 * 17 / 18, rel=0.1)
    assert set(actions) == set(range(18))


def test_effort_goes_to_the_explored_edge_of_a_room_that_has_not_been_crossed():
    archive = Archive()
    crossed, blocked = ([add(archive, area=area, x=x) for x in xs] for area, xs in (("a", range(20)), ("b", range(10))))
    for cell in crossed + blocked:
        widen(archive, cell.region, json.loads(cell.features)["x"])
    chosen = draw(archive, "frontier", 2000)
    assert blocked[0].region.chosen > 2 * crossed[0].region.chosen > 0
    assert [chosen[cell] / chosen[blocked[-1]] for cell in blocked[-4:]] == pytest.approx(
        [1 / 4, 1 / 3, 1 / 2, 1], 0.05
    )


@pytest.mark.parametrize("seed", range(10))
def test_a_frontier_whose_edges_keep_moving_chooses_as_a_fresh_one_does(seed):
    archive, rng = Archive(), np.random.default_rng(seed)
    selector = SELECTORS["frontier"](archive)
    for step in range(150):
        x = int(rng.integers(-1 - step // 4, 2 + step // 4))
        cell = add(archive, area=str(rng.integers(6)), progress=int(rng.integers(2)), x=x)
        widen(archive, cell.region, x)
        selector.update([cell])
        for _ in range(3):
            chosen = selector.choose(rng)
            assert chosen is SELECTORS["frontier"](archive).choose(rng)
            archive.plan(chosen, False)
            selector.update([chosen])


def test_moving_an_edge_does_not_rank_the_cells_whose_explored_edges_stay(monkeypatch):
    archive = Archive()
    for area, x in [("wide", 0), ("wide", 20), *[("narrow", 10)] * 1000]:
        widen(archive, add(archive, area=area, x=x).region, x)
    selector, ranked, distance = SELECTORS["frontier"](archive), [], ExploredEdges.distance
    monkeypatch.setattr(ExploredEdges, "distance", lambda edges, cell: ranked.append(cell) or distance(edges, cell))
    further = add(archive, area="wide", x=21)
    widen(archive, further.region, 21)
    selector.update([further])
    assert further in ranked
    assert len(ranked) < 20
