import json
from pathlib import Path

import pytest

import goexplore
from goexplore.cells.base import FeatureCells
from goexplore.envs.simulator import make_simulator
from goexplore.envs.spec import Recipe
from goexplore.search.guides import trace
from tests.search.conftest import WORLDS
from tests.search.worlds import LEFT, RIGHT, WAIT, Hall, tile

WANDERING = Path(__file__).parents[2] / "data/demonstrations/montezuma_revenge_wandering.json"


def read(path):
    return json.loads(path.read_text())


def test_a_guide_leaves_out_loops_and_knows_where_it_lingered():
    actions = [RIGHT, RIGHT, LEFT, WAIT, RIGHT, WAIT, WAIT, RIGHT]  # x: 0 1 2 1 1 2 2 2 3
    guide = trace(make_simulator(Recipe.of(Hall)), FeatureCells(tile), actions)
    assert [(list(each.actions), each.lingering, each.entries) for each in guide.waypoints] == [
        ([RIGHT], 0, (0, 0)),
        ([WAIT, RIGHT], 1, (1, 3)),
        ([WAIT, WAIT, RIGHT], 2, (5, 5)),
        ([], 0, ()),
    ]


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
    short = goexplore.shorten(WANDERING, tmp_path / "short.json", frames="60k")
    assert len(read(short)["actions"]) < 0.7 * len(read(WANDERING)["actions"])
    assert (read(short)["score"], goexplore.verify(short)["mismatches"]) == (400, [])


def test_the_way_to_a_new_tier_is_shortened_alike_whatever_the_workers_and_pauses(explore, monkeypatch):
    monkeypatch.setattr("goexplore.search.lead._SHORTEST_PIECE", 1)
    monkeypatch.setattr("goexplore.search.lead._TRIES_AN_ADVANCE", 4)

    def tower(out, after, **limits):
        return explore("Tower", out, "storey", settings={"shorten_after": after, "reuse_routes": False}, **limits)

    def counters(run):
        return json.loads(goexplore.query(run, "SELECT counters FROM t_job")[1][0][0])

    def way(run):
        return goexplore.query(run, "SELECT min(length) FROM cells WHERE level = 2")[1][0][0]

    plain = tower("plain", 0, until="level=2")
    frames = goexplore.inspect(plain)["frames"]
    calm, paused = tower("calm", 1, frames=frames + 8000), tower("paused", 1, frames=frames, workers=2)
    while not (tries := counters(paused)["shortening"]):
        assert tries is not None
        goexplore.resume(paused, frames=counters(paused)["frames"] + 1, workers=0, trust=True)
    goexplore.resume(paused, frames=frames + 8000, workers=0, trust=True)
    assert goexplore.inspect(paused)["fingerprint"] == goexplore.inspect(calm)["fingerprint"]
    assert way(calm) < 0.5 * way(plain)
    assert goexplore.verify(paused, trust=True)["mismatches"] == []


def test_the_tier_that_a_run_begins_with_keeps_its_cells(explore, monkeypatch, tmp_path):
    monkeypatch.setattr("goexplore.search.lead._SHORTEST_PIECE", 1)
    demo = tmp_path / "long.json"
    demo.write_text(json.dumps({"env": f"{WORLDS}:Hall", "score": 0, "actions": [WAIT, RIGHT] * 20}))
    run = explore(cells="tile", start_from=demo, frames=300, settings={"shorten_after": 1, "env.prize": 0})
    assert goexplore.query(run, "SELECT count(*) FROM cells WHERE id <= 21")[1] == [(21,)]
