"""What a release stored opens, whole, and resumes."""

import json
from pathlib import Path

import pytest

import goexplore
from archive.reader import open_reader
from archive.upgrade.jobs import job_counters, job_settings

pytestmark = pytest.mark.usefixtures("workers_in_process")

HERE = Path(__file__).parent
VIEWS = json.loads((HERE / "format_1/views.json").read_text())
RUNS = {"montezuma": 100, "downscaled": 0, "chain": 10}  # with their best scores
TRAININGS = ("chain/robustify", "alone")


@pytest.mark.parametrize("job", [*RUNS, *TRAININGS])
def test_every_row_is_as_it_was(job, released):
    for sql, rows in VIEWS[job].items():
        assert list(map(list, goexplore.query(released / job, sql)[1])) == rows, sql


@pytest.mark.parametrize("job", RUNS)
def test_a_run_resumes_and_its_cells_replay(job, released, tmp_path):
    run = released / job
    if (run / "robustify").exists():  # or that is what would be resumed
        (run / "robustify").rename(tmp_path / "aside")
    before, cells = goexplore.inspect(run), set(goexplore.query(run, "SELECT id, features FROM cells")[1])
    assert before["best_score"] == RUNS[job]
    goexplore.resume(run, frames=before["frames"] + 1, workers=1)
    assert goexplore.inspect(run)["frames"] > before["frames"]
    assert cells <= set(goexplore.query(run, "SELECT id, features FROM cells")[1])
    assert goexplore.verify(run)["mismatches"] == []


@pytest.mark.parametrize("job", TRAININGS)
def test_training_resumes_with_what_it_had_learnt(job, released):
    frames = goexplore.inspect(released / job)["frames"]
    goexplore.resume(released / job, frames=frames + 1, workers=1, device="cpu")
    assert goexplore.inspect(released / job)["frames"] > frames
    assert goexplore.evaluate(released / job, episodes=5, latest=True)["mean"] > 9  # of 10; random play gets about 1


@pytest.mark.parametrize("name", ["montezuma.json", "chain.json"])
def test_a_demonstration_is_filmed(name, released, tmp_path):
    """That fails unless its actions give its score."""
    assert goexplore.replay(released / name, tmp_path / "film.gif").stat().st_size


def test_settings_that_release_1_stored_but_did_not_use_stay_unused(released):
    """Outside Atari it had one stage, no retries and no reward for a stage, whatever its settings said."""
    job = released / "chain/robustify"
    [(stored,)] = goexplore.query(job, "SELECT settings FROM t_job")[1]
    assert json.loads(stored)["retry_share"] == 0.5
    goexplore.resume(job, frames=goexplore.inspect(job)["frames"] + 1, workers=1, device="cpu")
    used = goexplore.inspect(job)["settings"]
    assert (used["retry_share"], used["stage_reward"], used["start_points"]) == (0, 0, 48)
    assert used["gamma"] == json.loads(stored)["discount"]


@pytest.mark.parametrize("job", TRAININGS)
def test_a_job_of_release_1_keeps_its_plain_ppo(job, released):
    assert goexplore.inspect(released / job)["settings"]["sure_probability"] == 1
    goexplore.resume(released / job, frames=1, workers=1, device="cpu")
    [(stored,)] = goexplore.query(released / job, "SELECT settings FROM t_job")[1]
    assert json.loads(stored)["sure_probability"] == 1


def test_the_phase_2_that_release_1_planned_has_plain_ppo_and_trains_all_stages(released):
    planned = goexplore.inspect(released / "chain")["settings"]["robustify"]["settings"]
    assert (planned["sure_probability"], planned["frontier"]) == (1, 0)


@pytest.mark.parametrize("job", [*RUNS, *TRAININGS])
def test_upgrading_twice_changes_nothing_more(job, released):
    with open_reader(released / job) as reader:
        assert job_settings(reader.job.settings) == reader.job.settings
        assert job_counters(reader.job.counters) == reader.job.counters


def test_a_limit_that_phase_2_had_reached_gives_way_to_one_of_another_kind(released):
    job = goexplore.resume(released / "chain/robustify", time=0.01, workers=1, device="cpu")
    assert list(goexplore.inspect(job)["limits"]) == ["seconds"]


def test_a_score_of_release_1_is_marked_until_it_has_been_replayed(released, command):
    assert "not yet replayed" in command("inspect", released / "montezuma").stdout
    assert "not yet replayed" not in command("resume", released / "montezuma").stdout
    assert goexplore.inspect(released / "montezuma")["best_replays"] is True


def test_format_1_is_migrated_only_when_it_is_written(released, tmp_path):
    run = released / "montezuma"
    before = (run / "archive.db").read_bytes()
    goexplore.export(run, tmp_path / "cell.json", cell=2)
    copied = goexplore.copy(run, tmp_path / "copy")
    started = goexplore.run("montezuma_revenge", start_from=run, until="score=100", out=tmp_path / "new", workers=0)
    assert (run / "archive.db").read_bytes() == before
    assert goexplore.inspect(copied)["fingerprint"] == goexplore.inspect(run)["fingerprint"]
    assert goexplore.inspect(started)["frames"] == 0
    goexplore.resume(run, frames=1)
    assert goexplore.query(run, "SELECT version_num FROM alembic_version")[1] == [("3",)]
