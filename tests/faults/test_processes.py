import os
import random
import resource
import signal
import time

import psutil
import pytest

import goexplore
from goexplore import GoExploreError
from tests.waiting import frames_in, wait_for

FRAMES = 15_000


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    run = goexplore.run("pitfall", out=tmp_path_factory.mktemp("calm"), frames=FRAMES, workers=0)
    return goexplore.inspect(run)["fingerprint"]


def test_kill_9_at_random_moments_changes_nothing(calm, hasty, tmp_path):
    rng = random.Random(0)
    process = hasty("run", "pitfall", "--out", tmp_path, "--frames", FRAMES, "--workers", 1)
    wait_for(lambda: frames_in(tmp_path) > 0)
    for workers in (3, 1, 2):
        time.sleep(rng.uniform(0, 0.2))
        children = psutil.Process(process.pid).children()
        process.kill()
        process.wait()
        wait_for(lambda children=children: all(map(has_ended, children)), seconds=20)
        frames = frames_in(tmp_path)
        assert workers != 3 or frames < FRAMES, "The first kill must come before the end."
        process = hasty("resume", tmp_path, "--workers", workers)
        wait_for(lambda frames=frames: frames_in(tmp_path) > frames or frames >= FRAMES)
    assert process.wait() == 0
    assert goexplore.inspect(tmp_path)["fingerprint"] == calm


def test_a_running_job_can_be_read_refuses_a_second_writer_and_saves_on_ctrl_c(hasty, refusal, tmp_path):
    process = hasty("run", "pitfall", "--out", tmp_path, "--workers", 1, start_new_session=True)
    wait_for(lambda: frames_in(tmp_path) > 0)
    assert "Another process is writing" in refusal("resume", tmp_path)
    seen = frames_in(tmp_path)
    os.killpg(process.pid, signal.SIGINT)
    _, errors = process.communicate()
    assert process.returncode == 130
    assert "To continue: goexplore resume" in errors
    assert "Traceback" not in errors
    assert frames_in(tmp_path) > seen


@pytest.mark.slow
def test_a_full_disk_is_named_and_the_run_resumes(calm, spawn, tmp_path):
    goexplore.run("pitfall", out=tmp_path, frames=1, workers=1)

    def leave_little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))

    process = spawn("resume", tmp_path, "--frames", FRAMES, preexec_fn=leave_little_room)
    _, errors = process.communicate()
    assert process.returncode == 1
    assert "the disk is full" in errors
    assert "Traceback" not in errors
    goexplore.resume(tmp_path, frames=FRAMES)
    assert goexplore.inspect(tmp_path)["fingerprint"] == calm


CELLS = """
import os, pathlib, time

FLAG = pathlib.Path(__file__).with_name("flag")

def cell(state):
    if state.observation == 4 and FLAG.exists():
        {fault}
    return {{"square": state.observation}}
"""


def run_with(fault, folder):
    folder.mkdir()
    (folder / "cells.py").write_text(CELLS.format(fault=fault))
    (folder / "flag").touch()
    settings = {"cells": f"{folder / 'cells.py'}:cell", "worker_timeout": 3}
    return goexplore.run("FrozenLake-v1", out=folder / "run", frames=500, workers=1, settings=settings)


@pytest.mark.parametrize("fault", ["os._exit(9)", "time.sleep(600)"])
def test_the_rollouts_of_a_worker_that_dies_or_hangs_are_redone(fault, tmp_path, monkeypatch):
    monkeypatch.setattr("goexplore.workers.pool._START_UP_SECONDS", 15)
    calm, troubled = (
        run_with("pass", tmp_path / "calm"),
        run_with(f"FLAG.unlink(); {fault}", tmp_path / "troubled"),
    )
    assert not (tmp_path / "troubled/flag").exists()
    assert goexplore.inspect(troubled)["fingerprint"] == goexplore.inspect(calm)["fingerprint"]
    assert [goexplore.inspect(run)["redone_rollouts"] for run in (calm, troubled)] == [0, 1]


def test_a_rollout_that_always_fails_ends_the_run_with_its_cause(tmp_path):
    with pytest.raises(GoExploreError, match=r'(?s)failed 3 times: .*cells\.py", line 8.*ValueError: no way'):
        run_with("raise ValueError('no way')", tmp_path / "broken")
    with pytest.raises(GoExploreError, match="add --trust"):
        goexplore.resume(tmp_path / "broken/run")
    (tmp_path / "broken/flag").unlink()
    assert frames_in(goexplore.resume(tmp_path / "broken/run", trust=True)) >= 500


def test_an_agent_alone_resumes_after_kill_9(hasty, tmp_path):
    process = hasty("train", "goexplore/Chain-4-v0", "--out", tmp_path)
    wait_for(lambda: frames_in(tmp_path) > 0)
    process.kill()
    process.wait()
    assert goexplore.inspect(goexplore.resume(tmp_path, frames="30k", until="mean=9"))["mean"] >= 9


@pytest.mark.slow
def test_training_resumes_after_kill_9(crossing, spawn, tmp_path):
    process = spawn(
        "robustify", crossing, "--out", tmp_path, "--workers", 1, "--set", "num_envs=8", "--set", "warm_up=1"
    )
    wait_for(lambda: frames_in(tmp_path) > 5000)  # more than preparing takes
    children = psutil.Process(process.pid).children()
    process.kill()
    wait_for(lambda: all(map(has_ended, children)), seconds=20)
    before = goexplore.inspect(tmp_path)
    after = goexplore.inspect(goexplore.resume(tmp_path, frames=before["frames"] + 1, workers=1))
    assert before["frames"] < after["frames"]
    assert after["steps_left"] <= before["steps_left"]
