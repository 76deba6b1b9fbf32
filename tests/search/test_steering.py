"""Going on from another run, stopping at a feature, exploring with a policy, and keeping the way to a crash."""

import json
import shutil

import av
import pytest

import goexplore
from archive.reader import open_reader
from goexplore import GoExploreError
from tests.search.conftest import WORLDS
from tests.search.worlds import LEFT, RIGHT

HALL = f"{WORLDS}:Hall"


def end_of(run, tmp_path):
    """The tile that the trajectory which is handed on leads to."""
    x = 0
    for action in json.loads(goexplore.export(run, tmp_path / "demo.json", trust=True).read_text())["actions"]:
        x = max(x + (action == RIGHT) - (action == LEFT), 0)
    return x


def test_a_run_starts_from_another_with_finer_cells_and_leaves_it_alone(explore):
    coarse = explore(out="coarse", cells="stretch", until="x=5", settings={"env.size": 60})
    before = (coarse / "archive.db").read_bytes()
    fine = explore(out="fine", cells="tile", start_from=coarse, frames=1)
    assert (coarse / "archive.db").read_bytes() == before
    assert goexplore.query(fine, "SELECT count(*) FROM cells WHERE found_at = 0 AND x <= 50")[1] == [(51,)]
    assert goexplore.inspect(fine)["settings"]["env"] == {"size": 60}
    assert goexplore.verify(fine, trust=True)["mismatches"] == []


@pytest.mark.parametrize("cells", ["domain", "downscale"])
def test_a_game_starts_from_a_demonstration_or_a_run(cells, first_key_run, command, tmp_path):
    for name, source in [("a", first_key_run), ("b", goexplore.export(first_key_run, tmp_path / "key.json"))]:
        flags = "--cells", cells, "--until", "score=100", "--out", tmp_path / name, "--workers", 0
        assert command("run", "montezuma_revenge", "--from", source, *flags).exit_code == 0
        summary = goexplore.inspect(tmp_path / name)
        assert (summary["frames"], summary["best_score"], summary["cells"] > 10) == (0, 100, True)
        assert goexplore.verify(tmp_path / name, sample=5)["mismatches"] == []


def test_a_source_that_does_not_fit_is_refused_before_a_folder_is_made(explore, first_key_run, refusal, tmp_path):
    out = "--out", tmp_path / "new"
    assert "is of montezuma_revenge, not pitfall" in refusal("run", "pitfall", "--from", first_key_run, *out)
    assert "no run in" in refusal("run", "pitfall", "--from", tmp_path / "nothing", *out)
    assert "reset_seed 0" in refusal("run", HALL, "--from", explore(frames=1), "--set", "reset_seed=1", *out)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(("goal", "x"), [("x=7", 7), (" Zone = far", 20), ("x>=12", 12), ("out=true", 30)])
def test_a_goal_on_a_feature_ends_the_run_and_is_what_is_handed_on(goal, x, explore, tmp_path):
    run = explore(cells="tile", until=goal, frames="50k", settings={"env.prize": 0})
    assert goexplore.inspect(run)["frames"] < 50_000
    assert end_of(run, tmp_path) in (range(x, 30) if ">" in goal or "far" in goal else [x])


def test_a_feature_that_only_some_states_have_is_a_goal_too_and_a_new_goal_replaces_it(explore, tmp_path):
    with pytest.warns(UserWarning, match="No cell has had the feature 'bug'"):
        run = explore(cells="tile", until="bug=1", frames="50k")
    goexplore.resume(run, frames="5k", trust=True, workers=0)
    assert (goexplore.inspect(run)["best_score"], end_of(run, tmp_path)) == (1, 25)
    assert end_of(goexplore.resume(run, until="x=3", trust=True, workers=0), tmp_path) == 3
    assert end_of(goexplore.resume(run, until="score=1", trust=True, workers=0), tmp_path) == 30


def test_a_goal_that_cannot_be_met_is_refused(explore, refusal, tmp_path):
    with pytest.raises(GoExploreError, match=r"the feature 'zone'.*Zone"):
        explore(cells="tile", until="zone=far")
    assert "level=N or doors=N or keys=N" in refusal(
        "run", "montezuma_revenge", "--until", "bug=1", "--out", tmp_path / "a"
    )
    assert "compares numbers" in refusal("run", "pitfall", "--until", "x>=far", "--out", tmp_path / "a")


def test_with_no_score_the_furthest_trajectory_is_handed_on_and_not_the_quickest_death(explore, tmp_path):
    run = explore(cells="tile", frames="3k", settings={"env.prize": 0, "env.cliff": True})
    assert goexplore.query(run, "SELECT length FROM best WHERE name = 'finished'")[1] == [(1,)]
    assert end_of(run, tmp_path) == 29


@pytest.mark.parametrize(
    ("trap", "workers"), [(2, 0), (150, 0), (150, 2)], ids=["in the checks", "here", "in a worker"]
)
def test_the_way_to_a_crash_is_saved_and_replays(trap, workers, command, tmp_path):
    flags = "--set", f"env.trap={trap}", "--set", "env.size=200", "--workers", workers, "--out", tmp_path
    failed, crash = command("run", HALL, *flags), tmp_path / "crash.json"
    assert failed.exit_code == 1
    assert "the floor gave way" in failed.stderr
    assert f"goexplore verify {crash} --trust" in failed.stderr
    assert "the floor gave way" in command("verify", crash, "--trust").stderr
    assert "the floor gave way" in command("replay", crash, "--trust", "-o", tmp_path / "crash.mp4").stderr
    with av.open(str(tmp_path / "crash.mp4")) as video:
        assert len(list(video.decode())) == len(json.loads(crash.read_text())["actions"])


def test_a_policy_explores_and_the_run_keeps_its_own_copy(trained, refusal, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "My Policy", ignore=shutil.ignore_patterns("*-wal", "*-shm"))

    def share_of_up(run):
        with open_reader(run) as reader:
            taken = b"".join(row["actions"] for row in reader.rows("SELECT actions FROM t_segments"))
        return taken.count(1) / len(taken)

    settings = {"batch_size": 8, "lag": 0, "rollout_steps": 40, "heuristics": "-hidden_player"}
    calm = goexplore.run("freeway", out=tmp_path / "calm", explorer=folder, frames="2k", workers=0, settings=settings)
    paused = goexplore.run("freeway", out=tmp_path / "paused", explorer=folder, frames=1, workers=0, settings=settings)
    plain = goexplore.run("freeway", out=tmp_path / "plain", frames=1, workers=0, settings=settings)
    assert share_of_up(paused) > 0.6 > share_of_up(plain)
    assert "not those of" in refusal("run", "pitfall", "--explorer", folder, "--out", tmp_path / "other")
    shutil.rmtree(folder)
    assert "no run in" in refusal("run", "freeway", "--explorer", folder, "--out", tmp_path / "other")
    goexplore.resume(paused, frames="2k", workers=0)
    assert goexplore.inspect(paused)["fingerprint"] == goexplore.inspect(calm)["fingerprint"]
