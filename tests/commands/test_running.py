import json

import pytest

import goexplore


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["montezuma"], "Did you mean montezuma_revenge"),
        (["joust"], "needs two players"),
        (["miniature_golf"], "after a restore"),
        (["pong", "--cells", "domain"], "domain cells only for"),
        (["pong", "--cells", "missing.py:cell"], "missing.py does not exist"),
        (["pong", "--selector", "papre"], "Choose from frontier, paper"),
        (["pong", "--frames", "lots"], "frames must be a whole number"),
        (["pong", "--time", "soon"], "time must be a duration"),
        (["pong", "--until", "fun=3"], "until takes score=N"),
        (["pong", "--until", "rooms=3"], "could never be met"),
        (["pong", "--workers", "-1"], "workers must be from 0"),
        (["pong", "--seed", "-1"], "seed cannot be -1"),
        (["pong", "--set", "rollout_step=5"], "Did you mean rollout_steps"),
        (["pong", "--set", "rollout_steps=0"], "rollout_steps cannot be 0"),
        (["pong", "--set", "robustify.gamma=2"], "gamma cannot be 2"),
        (["pong", "--set", "lag"], "takes KEY=VALUE"),
        (["pong", "--config", "missing.toml"], "Cannot read missing.toml"),
        (["pong", "--robustify"], "give --frames, --time or --until"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing_behind(arguments, cause, refusal, tmp_path):
    assert cause in refusal("run", *arguments, "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.usefixtures("workers_in_process")
def test_flags_override_the_file_and_settings_are_stored(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "réglages.toml").write_bytes(b"\xef\xbb\xbfseed = 1\r\nlag = 3\r\nbatch-size = 2\r\n")
    result = command("run", "pong", "--frames", 1, "--config", "réglages.toml", "--seed", 5, "--set", "lag=0")
    [run] = (tmp_path / "runs").iterdir()
    assert goexplore.inspect(run)["settings"].items() >= {"seed": 5, "lag": 0, "batch_size": 2}.items()
    assert run.name in result.stdout
    assert "cells | best (not yet replayed) 0" in result.stderr


@pytest.mark.usefixtures("workers_in_process")
def test_resume_without_a_new_limit_says_that_the_job_is_done(run_copy, command):
    before = goexplore.inspect(run_copy)["fingerprint"]
    assert "Reached the score limit" in command("resume", run_copy).stderr
    assert goexplore.inspect(run_copy)["fingerprint"] == before


@pytest.mark.slow
def test_both_phases_in_one_command_and_the_others_follow(command, tmp_path):
    command(
        "run",
        "ms_pacman",
        "--out",
        tmp_path,
        "--until",
        "score=10",
        "--robustify",
        "--robustify-frames",
        "20k",
        *("--set", "robustify.warm_up=1", "--set", "robustify.num_envs=4", "--workers", 1),
    )
    explored = goexplore.inspect(tmp_path)
    command("resume", tmp_path, "--frames", explored["robustify"]["frames"] + 1, "--workers", 1)
    summary = goexplore.inspect(tmp_path)
    assert summary["frames"] == explored["frames"]
    assert summary["robustify"]["frames"] > explored["robustify"]["frames"]
    assert len(json.loads(command("evaluate", tmp_path, "--episodes", 1, "--json").stdout)["scores"]) == 1


def test_robustify_refuses_what_it_cannot_learn_from(crossing, first_key_run, refusal, tmp_path):
    out, idle = tmp_path / "policy", tmp_path / "idle.json"
    idle.write_text(json.dumps({"env": "freeway", "actions": [0], "score": 0}))
    assert "wins no points" in refusal("robustify", idle, "--out", out)
    assert "One policy plays one game" in refusal("robustify", crossing, first_key_run, "--out", out)
    assert "cannot use the device" in refusal("robustify", crossing, "--device", "abacus", "--out", out)
    assert "No episode" in refusal("robustify", first_key_run, "--best", "finished", "--out", out)
    assert "has no policy yet" in refusal("evaluate", first_key_run)
    assert not out.exists()
