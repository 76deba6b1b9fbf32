import pytest

import goexplore
from archive.memory import Archive
from archive.trajectories import Segment, State
from goexplore.search.heuristics.expansions import Expansions
from tests.search.scripted import heuristic, proposals

DOOR_KEY = "minigrid:MiniGrid-DoorKey-6x6-v0"


def test_progress_comes_first_then_a_new_place_then_the_nearest():
    archive = Archive()
    for name, x, progress, length in [("far", 1, 0, 9), ("again", 1, 0, 1), ("near", 2, 0, 5), ("ahead", 1, 1, 20)]:
        state = State(Segment(length, None, 0, bytes(length)), length, 0)
        archive.add_cell(name.encode(), f'{{"x":{x},"name":"{name}"}}', archive.region("", progress), state)
    expansions = heuristic(Expansions, archive, branches=3)

    def expanded():
        return [cell.key for cell, _ in iter(proposals(expansions, [None]).__next__, None)]

    assert expanded() == [b"ahead", b"near", b"far", b"again"]
    far = archive.cells[b"far"]
    archive.replace_state(far, archive.cells[b"near"].state)
    expansions.update([far])
    assert expanded() == [b"far"]


def test_every_cell_gets_its_shortest_way_and_no_twin(explore):
    run = explore(frames="3k", cells="tile")
    assert goexplore.query(run, "SELECT x, length FROM cells ORDER BY x")[1] == [(x, x) for x in range(30)]


def test_minigrid_is_solved_from_its_attributes_whatever_the_workers_and_pauses(tmp_path):
    calm = goexplore.run(DOOR_KEY, out=tmp_path / "calm", frames="3k", workers=0)
    paused = goexplore.run(DOOR_KEY, out=tmp_path / "paused", frames="1k", workers=1)
    goexplore.resume(paused, frames="3k", workers=0, trust=True)
    summary = goexplore.inspect(calm)
    assert goexplore.inspect(paused)["fingerprint"] == summary["fingerprint"]
    assert summary["settings"]["attributes"] == "agent_pos,agent_dir,carrying"
    assert summary["best_score"] > 0.95
    assert goexplore.verify(paused, sample=10, trust=True)["mismatches"] == []


def test_state_cells_leave_out_clocks_tallies_and_the_last_action(explore):
    run = explore(until="score=1", frames="20k")
    summary = goexplore.inspect(run)
    assert (summary["settings"]["cells"], summary["settings"]["attributes"], summary["best_score"]) == ("state", "x", 1)
    blind = explore(out="blind", frames="2k", settings={"cells": "observation", "heuristics": "-twins"})
    assert goexplore.inspect(blind)["cells"] == 2


@pytest.mark.parametrize("env", ["FrozenLake-v1", "MountainCar-v0", "goexplore/Chain-4-v0"])
def test_an_observation_that_says_all_needs_no_attributes(env, tmp_path):
    run = goexplore.run(env, out=tmp_path, frames=1, workers=0)
    assert goexplore.inspect(run)["settings"]["cells"] == "observation"


def test_attributes_may_be_named_and_a_wrong_one_is_refused(explore):
    run = explore(frames="1k", settings={"attributes": "x, last_action"})
    assert goexplore.query(run, "SELECT count(DISTINCT last_action) FROM cells WHERE x = 1")[1] == [(3,)]
    with pytest.raises(goexplore.GoExploreError, match=r"no attribute 'bumbs'.*bumps"):
        explore(out="wrong", frames=1, settings={"attributes": "bumbs"})


def test_small_points_do_not_use_up_the_episode_before_a_random_rollout_has_run(tmp_path):
    """All of the chain is one cell here, and its left end pays a little at every step."""
    run = goexplore.run("goexplore/Chain-4-v0", cells=lambda state: {"x": 0}, out=tmp_path, frames="2k", workers=0)
    assert goexplore.inspect(run)["best_score"] >= 1
