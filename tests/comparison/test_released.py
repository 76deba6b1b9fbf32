"""What the first release stored and printed. Keys may be added, but `released/` is never made again."""

import csv
import gzip
import json
import shutil
from pathlib import Path

import pytest

import goexplore
from goexplore.comparison.definition import define
from goexplore.comparison.plan import plan

RELEASED = Path(__file__).with_name("released")
FILE = RELEASED / "chain.toml"

NAMES = "environment method restores"
SCORES = "trajectory_score policy_score training_score trajectory_normalised policy_normalised"
KEYS = {
    "table": f"{NAMES} seeds failed goal solved frames_to_goal episodes_to_goal "
    + " ".join(f"{score} {score}_low {score}_high" for score in SCORES.split())
    + " frames_to_goal_least frames_to_goal_most",
    "jobs": f"{NAMES} seed frames episodes seconds solved cells {SCORES} folder version error",
    "curves": f"{NAMES} kind frames score low high",
    "definitions": "environment method env use settings frames seconds goal robustify_frames evaluation_episodes",
}


@pytest.fixture
def stored(tmp_path):
    """It has a finished job of `ppo`, of which only the outcome is kept, and an unfinished one of Go-Explore."""
    copy = shutil.copytree(RELEASED / "chain", tmp_path / "chain")
    [packed] = copy.rglob("archive.db.gz")
    packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
    return copy


@pytest.mark.parametrize("names", ["games=2 steps=50", "num_envs=2 num_steps=50"])
def test_a_stored_comparison_resumes_and_gives_the_released_keys(stored, command, names):
    [run] = stored.glob("jobs/*go-explore*/seed0")
    [outcome] = stored.glob("jobs/*ppo*/seed0/outcome.json")
    before, kept = goexplore.inspect(run), json.loads(outcome.read_text())
    outcome.write_text(json.dumps(kept | {"version": "0.0.9"}))
    file = stored.with_name("chain.toml")
    file.write_text(FILE.read_text().replace("games=2 steps=50", names))
    printed = command("compare", file, "--out", stored, "--workers", 0, "--format", "json")
    assert printed.exit_code == 0
    assert "Running 1 of 2 jobs" in printed.stderr and "left out" not in printed.stderr
    assert "goexplore 0.0.9 and 0.1.0" in printed.stderr

    results = json.loads((stored / "results.json").read_text())
    trained, explored = results["jobs"]
    assert (trained["frames"], trained["training_score"]) == (kept["frames"], kept["training_score"])
    assert 0 < before["frames"] < 300 <= explored["frames"]
    assert goexplore.inspect(stored / explored["folder"])["created"] == before["created"]

    assert json.loads(printed.stdout) == results["table"]
    assert results.keys() == {*KEYS, "versions"}
    for name, keys in KEYS.items():
        assert {frozenset(row) for row in results[name]} == {frozenset(keys.split())}
    for name in ("table", "jobs"):
        assert next(csv.reader((stored / f"{name}.csv").read_text().splitlines())) == list(results[name][0])
    assert json.loads((stored / "comparison.json").read_text()) == {"format": 1}
    assert json.loads((run / "outcome.json").read_text()).keys() == {
        *("version", "frames", "seconds", "episodes", "solved", "cells", "trajectory_score", "curves", "policy_scores")
    }


def test_every_part_of_a_job_gives_the_released_folder_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cells.py").write_text("code")
    method = {"use": "go-explore", "cells": "cells.py:cell", "retune": True, "robustify_frames": "1k", "env.Size": [7]}
    given = {"environments": "CartPole-v1", "methods": [method], "frames": "2M", "time": "1m", "goal": 0.5}
    job, *_ = plan(define(None, given, {}), Path())
    assert job.folder.as_posix() == "jobs/CartPole-v1-go-explore-7a7ecc8449/seed0"


def test_a_later_format_is_refused(stored, refusal):
    (stored / "comparison.json").write_text('{"format": 2}')
    assert "newer goexplore" in refusal(
        "compare", "--env", "CartPole-v1", "--method", "go-explore", "--frames", 1, "--out", stored
    )
