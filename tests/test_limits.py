"""A job that trains ends within a tenth of its limit, and keeps the way to a crash."""

import json
import re

import pytest

import goexplore
from tests.corridors import CORRIDOR, RIGHT, arguments

ENDLESS = {"prize": 1, "ends": False, "limit": 10**6}
JOBS = {
    "train": goexplore.train,
    "solve": goexplore.solve,
    "returning": lambda env, **keywords: goexplore.run(env, returning="policy", **keywords),
}


@pytest.mark.parametrize(("kind", "frames"), [("train", 1100), ("solve", 9000), ("returning", 700)])
def test_frames_are_kept_to_even_if_no_episode_ends(kind, frames, tmp_path):
    job = JOBS[kind](CORRIDOR, out=tmp_path, frames=frames, workers=0, settings=arguments(**ENDLESS))
    assert frames <= goexplore.inspect(job)["frames"] <= 1.1 * frames


def test_phase_2_keeps_to_its_frames_with_its_last_evaluation(tmp_path):
    content = {"env": CORRIDOR, "env_kwargs": ENDLESS, "actions": [RIGHT] * 10, "score": 3}
    (tmp_path / "demo.json").write_text(json.dumps(content))
    job = goexplore.robustify(tmp_path / "demo.json", out=tmp_path / "job", frames=3000, workers=0, trust=True)
    summary = goexplore.inspect(job)
    assert 3000 <= summary["frames"] <= 3300
    assert len(summary["evaluations"]) == 1


def test_preparing_stops_at_the_limit_too(crossing, tmp_path):
    with pytest.warns(UserWarning, match="before any training"):
        job = goexplore.robustify(crossing, out=tmp_path, frames=100, workers=0)
    assert goexplore.inspect(job)["steps_left"] is None


def test_a_rollout_is_cut_short_when_the_time_is_up(tmp_path):
    """A whole one has 16,384 steps, which take over half a minute."""
    settings = arguments(delay=0.002) | {"num_envs": 4, "num_steps": 4096}
    job = goexplore.train(CORRIDOR, out=tmp_path, frames=1, workers=0, settings=settings)
    goexplore.resume(job, time=0.5, workers=0, trust=True)
    assert 4 < goexplore.inspect(job)["frames"] < 300


@pytest.mark.parametrize(
    ("kind", "env", "workers"),
    [
        ("solve", {"length": 40, "limit": 80, "pit": 0, "trap": 25}, 0),
        ("solve", {"length": 40, "limit": 80, "pit": 0, "trap": 25}, 1),
        ("solve", {"bad_seeds": 7}, 0),
        ("train", {"bad_seeds": 7}, 0),
        ("returning", {"length": 40, "limit": 80, "pit": 0, "trap": 25}, 0),
    ],
)
def test_the_way_to_a_crash_is_kept(kind, env, workers, command, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    words = ["run", "--return", "policy"] if kind == "returning" else [kind]
    words += [word for name, value in arguments(**env).items() for word in ("--set", f"{name}={value}")]
    message = command(*words, CORRIDOR, "--out", "./-job", "--frames", "200k", "--workers", workers).stderr
    crash = json.loads((tmp_path / "-job/crash.json").read_text())
    assert f"the seed {crash['seed']}" in message
    replayed = command(*re.search(r"`goexplore (verify [^`]*)`", message)[1].split())
    assert replayed.exit_code == 1
    assert ("gave way" if "trap" in env else "no floor") in replayed.stderr
