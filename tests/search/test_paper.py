"""Where `method=paper` follows other rules than the default method."""

import json
import sqlite3
from contextlib import closing

import pytest

import goexplore
from archive.memory import Archive, Counters
from archive.trajectories import State
from goexplore.cells import downscale
from goexplore.envs.spec import EnvSpec
from goexplore.search import rollouts
from goexplore.search.heuristics import tuners
from goexplore.search.job import resolve
from goexplore.search.local import LocalSearch
from goexplore.settings import ExploreSettings
from tests.search.scripted import ScriptedWorkers, heuristic, rooted_archive, search_of


@pytest.fixture
def archive():
    return rooted_archive()


@pytest.mark.parametrize(("method", "seen"), [("paper", 3), ("default", 1)])
def test_a_rollout_sees_its_start_once_whether_or_not_it_comes_back(archive, method, seen):
    search_of(archive, ScriptedWorkers({}, {"root": 5}, {}), method=method, batch_size=3, lag=0).advance()
    assert archive.cells[b"root"].seen == seen


def test_new_and_improved_cells_end_their_batch_unseen(archive, monkeypatch):
    workers = ScriptedWorkers({"a": 9, "b": 9}, {"a": 9, "b": 9}, {"a": 5, "b": 9}, {"a": 7, "b": 9})
    search = search_of(archive, workers, method="paper", batch_size=2)
    monkeypatch.setattr(search.selector, "choose", lambda rng: archive.cells[b"root"])
    search.advance()
    assert [cell.seen for cell in archive.cells.values()] == [2, 0, 0]
    search.advance()
    assert [cell.seen for cell in archive.cells.values()] == [4, 0, 2]
    assert search.selector._levels[0].sums()[-1] / 2**32 == pytest.approx(5**-0.5 + 1 + 3**-0.5)


@pytest.mark.parametrize(
    ("game", "settings", "stops"),
    [
        ("montezuma_revenge", {}, True),
        ("montezuma_revenge", {"heuristics": "-stopping"}, False),
        ("montezuma_revenge", {"cells": "downscale"}, False),
        ("pitfall", {}, False),
    ],
)
def test_a_death_ends_a_rollout_only_with_montezumas_cells_and_however_stuck_it_is(archive, game, settings, stops):
    settings = resolve(ExploreSettings.parse({"method": "paper", "batch_size": 1, **settings}), EnvSpec.of(game))
    archive.root.region.idle = 10**6
    workers = ScriptedWorkers({})
    search_of(archive, workers, **settings.model_dump()).advance()
    assert workers.requests[0].past_deaths is not stops


@pytest.mark.parametrize(("method", "joined"), [("paper", 2.1), ("default", 2.2)])
def test_a_cell_at_a_rooms_edge_has_a_neighbour_in_the_next_room(archive, method, joined):
    selector = search_of(archive, method=method, selector="paper", cells="domain").selector
    root = archive.root
    cells = []
    for room, x in (0, 18), (1, 0), (2, 18), (3, 0):  # room 2 ends the top row, and room 3 begins the next
        features = json.dumps({"level": 1, "room": room, "x": x, "y": 14, "keys": 0})
        cells.append(archive.add_cell(features.encode(), features, root.region, root.state))
        selector.update(cells[-1:])
    # 1 for being unseen, 1 for the most keys, and 0.1 for each side without a cell.
    assert list(map(selector.weight, cells)) == pytest.approx([joined, joined, 2.2, 2.2])
    assert selector._levels[1].sums()[-1] / 2**32 == pytest.approx(2 * joined + 4.4)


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
    archive, last, frames, most_cells, is_due, monkeypatch
):
    monkeypatch.setattr(tuners, "MOST_CELLS", most_cells)
    archive.add_cell(b"a", None, archive.root.region, archive.root.state)
    archive.add_sample(b"", 1)
    archive.counters.resolution = [11, 8, 8]
    archive.counters.heuristics["retune"] = {"frames": last, "cells": 2}
    archive.counters.frames = frames
    assert heuristic(tuners.ResolutionTuner, archive, method="paper").is_due() is is_due


@pytest.mark.usefixtures("workers_in_process")
def test_retuning_clears_the_sample_and_a_pause_does_not_bring_it_back(tmp_path, monkeypatch):
    monkeypatch.setattr(downscale, "_PAPERS_PROPOSALS", 10)
    monkeypatch.setattr(rollouts, "SAMPLE_RATE", 1)
    monkeypatch.setattr(tuners, "FIRST_TUNING", 700)
    monkeypatch.setattr(tuners, "TUNING_PERIOD", 1000)
    settings = {"method": "paper", "batch_size": 2, "rollout_steps": 50}

    def stored(run):
        with closing(sqlite3.connect(run / "archive.db")) as database:
            return database.execute("SELECT count(*) FROM t_samples").fetchone()[0]

    paused = goexplore.run("freeway", out=tmp_path / "paused", frames=700, workers=1, settings=settings)
    assert stored(paused) == 200
    goexplore.resume(paused, frames=goexplore.inspect(paused)["frames"] + 400)  # a batch
    assert stored(paused) == 100
    goexplore.resume(paused, frames=2500)
    calm = goexplore.run("freeway", out=tmp_path / "calm", frames=2500, workers=2, settings=settings)
    assert goexplore.inspect(paused)["fingerprint"] == goexplore.inspect(calm)["fingerprint"]


def test_a_trajectory_that_a_run_starts_from_is_not_sampled(monkeypatch):
    monkeypatch.setattr(rollouts, "SAMPLE_RATE", 1)
    archive = Archive(Counters(resolution=[11, 8, 8]))
    settings = ExploreSettings.parse({"method": "paper", "cells": "downscale"})
    LocalSearch(archive, EnvSpec.of("freeway"), settings).start_from([State.after([1] * 5)])
    assert (archive.counters.rollouts, archive.samples) == (1, {})
