"""Where `method=paper` follows other rules than the default method."""

import json
import sqlite3
from contextlib import closing

import pytest

import goexplore
from archive.memory import Archive
from archive.trajectories import Segment, State
from goexplore.api.plans import plan_run
from goexplore.cells import downscale
from goexplore.cells.base import Description
from goexplore.search import downscaled
from goexplore.search.loop import Search
from goexplore.search.rollouts import RolloutResult, Visit
from goexplore.settings import ExploreSettings


class Scripted:
    """Workers whose rollouts each enter the given cells, at the given steps."""

    def __init__(self, *rollouts):
        self.rollouts, self.orders = list(rollouts), []

    def submit(self, method, request):
        self.orders.append(request)

    def result(self, task):
        visits = [
            Visit(step, 0, 0, Description(key.encode(), None, "", 0), b"") for key, step in self.rollouts.pop(0).items()
        ]
        return RolloutResult(bytes(30), visits, [], (0, 0), None, [], 0)


def paper(**settings):
    return ExploreSettings.parse({"method": "paper", **settings})


@pytest.fixture
def archive():
    archive, root = Archive(), State(Segment(0, None, 0, b""), 0, 0.0)
    archive.add_cell(b"root", None, archive.region("", 0), root)
    archive.offer_record("score", root)
    return archive


@pytest.mark.parametrize(("method", "seen"), [("paper", 3), ("default", 1)])
def test_a_rollout_sees_its_start_once_whether_or_not_it_comes_back(archive, method, seen):
    settings = ExploreSettings.parse({"method": method, "batch_size": 3, "lag": 0})
    Search(archive, settings, Scripted({}, {"root": 5}, {})).advance()
    assert archive.cells[b"root"].seen == seen


def test_new_and_improved_cells_end_their_batch_unseen(archive, monkeypatch):
    workers = Scripted({"a": 9, "b": 9}, {"a": 9, "b": 9}, {"a": 5, "b": 9}, {"a": 7, "b": 9})
    search = Search(archive, paper(batch_size=2), workers)
    monkeypatch.setattr(search._selector, "choose", lambda rng: archive.cells[b"root"])
    search.advance()
    assert [cell.seen for cell in archive.cells.values()] == [2, 0, 0]
    search.advance()
    assert [cell.seen for cell in archive.cells.values()] == [4, 0, 2]
    assert search._selector._levels[0].total / 2**32 == pytest.approx(5**-0.5 + 1 + 3**-0.5)


@pytest.mark.parametrize(
    ("game", "settings", "stops"),
    [
        ("montezuma_revenge", {}, True),
        ("montezuma_revenge", {"stop_at_death": False}, False),
        ("montezuma_revenge", {"cells": "downscale"}, False),
        ("pitfall", {}, False),
    ],
)
def test_a_death_ends_a_rollout_only_with_montezumas_cells_and_however_stuck_it_is(archive, game, settings, stops):
    _, chosen, _ = plan_run(game, {"method": "paper", "batch_size": 1, **settings}, {}, None, print)
    archive.cells[b"root"].region.idle, workers = 10**6, Scripted({})
    Search(archive, chosen, workers).advance()
    assert workers.orders[0].past_deaths is not stops


@pytest.mark.parametrize(("method", "joined"), [("paper", 2.1), ("default", 2.2)])
def test_a_cell_at_a_rooms_edge_has_a_neighbour_in_the_next_room(archive, method, joined):
    settings = ExploreSettings.parse({"method": method, "selector": "paper", "cells": "domain"})
    selector, root, cells = Search(archive, settings, None)._selector, archive.cells[b"root"], []
    for room, x in (0, 18), (1, 0), (2, 18), (3, 0):  # room 2 ends the top row, and room 3 begins the next
        features = json.dumps({"level": 1, "room": room, "x": x, "y": 14, "keys": 0})
        cells.append(archive.add_cell(features.encode(), features, root.region, root.state))
        selector.update(cells[-1:])
    # 1 for being unseen, 1 for the most keys, and 0.1 for each side without a cell.
    assert list(map(selector.weight, cells)) == pytest.approx([joined, joined, 2.2, 2.2])
    assert selector._levels[1].total / 2**32 == pytest.approx(2 * joined + 4.4)


@pytest.mark.parametrize(
    ("last", "frames", "most_cells", "is_due"),
    [
        (0, 40_400, 9, False),
        (0, 80_000, 9, True),
        (80_000, 40_079_999, 9, False),
        (80_000, 40_080_000, 9, True),
        (80_000, 120_000, 1, True),
    ],
)
def test_retuning_comes_after_two_batches_then_every_40m_frames_or_when_large(
    archive, last, frames, most_cells, is_due
):
    root, counters = archive.cells[b"root"], archive.counters
    archive.add_cell(b"a", None, root.region, root.state)
    archive.add_sample(b"", 1)
    counters.tuned_at_frames, counters.tuned_at_cells, counters.frames = last, 2, frames
    assert downscaled.retuning_is_due(archive, paper(retune_cells=most_cells)) is is_due


@pytest.mark.usefixtures("workers_in_process")
def test_retuning_clears_the_sample_and_a_pause_does_not_bring_it_back(tmp_path, monkeypatch):
    monkeypatch.setattr(downscale, "_PAPERS_PROPOSALS", 30)
    settings = {"method": "paper", "batch_size": 2, "rollout_steps": 50, "sample_rate": 1}
    settings |= {"retune_first": 700, "retune_every": 1000}

    def stored(run):
        with closing(sqlite3.connect(run / "archive.db")) as database:
            return database.execute("SELECT count(*) FROM t_samples").fetchone()[0]

    paused = goexplore.run("freeway", out=tmp_path / "paused", frames=700, workers=1, settings=settings)
    assert stored(paused) == 200
    goexplore.resume(paused, frames=goexplore.inspect(paused)["frames"] + 400)  # a batch
    assert stored(paused) == 100
    goexplore.resume(paused, frames=4000)
    calm = goexplore.run("freeway", out=tmp_path / "calm", frames=4000, workers=2, settings=settings)
    assert goexplore.inspect(paused)["fingerprint"] == goexplore.inspect(calm)["fingerprint"]
