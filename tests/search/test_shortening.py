import json
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import goexplore
from goexplore.cells.base import FeatureCells
from goexplore.envs.simulator import make_simulator
from goexplore.envs.spec import EnvSpec
from goexplore.search.guides import Guide, GuideStep, follow, trace
from tests.search.conftest import WORLDS
from tests.search.worlds import LEFT, RIGHT, WAIT, Gate, Hall, footing, tile

WANDERING = Path(__file__).parents[2] / "data/demonstrations/montezuma_revenge_wandering.json"


def read(path):
    return json.loads(path.read_text())


def test_a_guide_leaves_out_loops_and_knows_where_it_lingered():
    actions = [RIGHT, RIGHT, LEFT, WAIT, RIGHT, WAIT, WAIT, RIGHT]  # x: 0 1 2 1 1 2 2 2 3
    guide = trace(make_simulator(EnvSpec.of(Hall)), FeatureCells(tile), actions)
    assert [(list(each.actions), each.lingering, each.entries) for each in guide.waypoints] == [
        ([RIGHT], 0, (0, 0)),
        ([WAIT, RIGHT], 1, (1, 3)),
        ([WAIT, WAIT, RIGHT], 2, (5, 5)),
        ([], 0, ()),
    ]


@pytest.mark.parametrize("seed", range(10))
def test_a_guide_is_followed_through_a_leap_and_past_a_timed_hazard(seed):
    simulator, cells = make_simulator(EnvSpec.of(Gate)), FeatureCells(footing)
    guide = Guide([GuideStep(f"/{x}", way) for x, way in {0: [3], 4: [1], 5: [1], 6: [1], 7: []}.items()], progress=0)
    simulator.reset()
    tries = follow(simulator, cells, guide, simulator.snapshot(), np.random.default_rng(seed), step_cost=0.3)
    follower, _ = next(tries), next(tries)
    assert follower.best.waypoint == 2
    assert [*islice(tries, 600), follower][-1].has_arrived
    assert follower.best.length > 24


@pytest.mark.parametrize(("size", "score"), [(12, 1), (30, 0)], ids=["finished", "no score"])
def test_a_demonstration_becomes_the_shortest_way_to_its_last_cell(size, score, command, tmp_path):
    given = {"env": f"{WORLDS}:Hall", "env_kwargs": {"size": size}, "score": score}
    given["actions"] = [RIGHT, WAIT, RIGHT, LEFT] * 10 + [RIGHT, RIGHT]
    (tmp_path / "long.json").write_text(json.dumps(given))
    assert "--trust" in command("shorten", tmp_path / "long.json", "-o", tmp_path / "short.json").stderr
    command("shorten", tmp_path / "long.json", "-o", tmp_path / "short.json", "--trust")
    assert (read(tmp_path / "short.json")["actions"], read(tmp_path / "short.json")["score"]) == ([RIGHT] * 12, score)


def test_a_cell_of_a_run_is_shortened_by_that_runs_cells(explore, tmp_path):
    run = explore(cells="tile", frames="1k", explorer="random", settings={"repeat_probability": 0, "lag": 0})
    [(cell, x, length)] = goexplore.query(run, "SELECT id, x, length FROM cells ORDER BY length - x DESC LIMIT 1")[1]
    assert length > x
    assert read(goexplore.shorten(run, tmp_path / "short.json", cell=cell, trust=True))["actions"] == [RIGHT] * x


def test_a_game_is_shortened_and_too_few_frames_leave_it_as_it_is(tmp_path):
    assert read(goexplore.shorten(WANDERING, tmp_path / "same.json", frames=1))["actions"] == read(WANDERING)["actions"]
    short = goexplore.shorten(WANDERING, tmp_path / "short.json", frames="24k")
    assert len(read(short)["actions"]) < 0.7 * len(read(WANDERING)["actions"])
    assert (read(short)["score"], goexplore.verify(short)["mismatches"]) == (400, [])


def test_a_shortcut_that_loses_points_from_reset_is_not_written(monkeypatch, tmp_path):
    monkeypatch.setattr("goexplore.api.shorten.find_shortcuts", lambda *_, **__: iter([bytes(10)]))
    with pytest.raises(goexplore.GoExploreError, match="scores only 0"):
        goexplore.shorten(WANDERING, tmp_path / "short.json")
    assert not (tmp_path / "short.json").exists()
