import json
import os
import pickle
import sqlite3
from contextlib import closing
from pathlib import Path

import av
import gymnasium
import minari
import numpy as np
import pytest

import goexplore

VAULT = f"{Path(__file__).parents[2]}/examples/vault.py"
CAR = "MountainCarContinuous-v0"


@pytest.fixture(scope="module")
def car(tmp_path_factory):
    return goexplore.run(CAR, out=tmp_path_factory.mktemp("car"), until="score=50", frames="100k", workers=0)


def test_continuous_actions_replay_in_stock_gymnasium(car, tmp_path):
    demo = json.loads(goexplore.export(car, tmp_path / "demo.json").read_text())
    env = gymnasium.make(demo["env"], **demo["env_kwargs"])
    env.reset(seed=demo["seed"])
    assert sum(env.step(np.float32(action))[1] for action in demo["actions"]) == pytest.approx(demo["score"])
    assert demo["score"] > 50
    assert goexplore.verify(car, sample=10)["mismatches"] == []
    with av.open(str(goexplore.replay(tmp_path / "demo.json", tmp_path / "car.mp4"))) as video:
        assert len(list(video.decode())) == len(demo["actions"]) + 1


@pytest.mark.usefixtures("workers_in_process")
def test_a_policy_with_continuous_actions_reaches_the_flag_from_new_starts(car, command, tmp_path, seed):
    settings = {"seed": seed, "eval_frames": 10_000, "eval_episodes": 8}
    policy = goexplore.robustify(car, out=tmp_path, frames="60k", until="success=0.8", workers=1, settings=settings)
    result = goexplore.evaluate(policy, episodes=10, workers=1)
    assert (result["seeds"], result["noise"], result["reached_target"] >= 7) == ("new", "action noise 0.1", True)
    env = gymnasium.make(CAR)
    assert goexplore.load_policy(policy).predict(env.reset()[0])[0] in env.action_space


@pytest.mark.usefixtures("workers_in_process")
def test_a_seed_that_changes_the_layout_is_kept_and_failures_are_placed(command, tmp_path):
    settings = {"robustify.learning_rate": 1e-9, "robustify.warm_up": 0, "robustify.num_envs": 4, "reset_seed": 3}
    settings |= {"env.max_episode_steps": 30}
    run = goexplore.run("taxi-v4", out=tmp_path, until="score=1", robustify_frames=500, workers=1, settings=settings)
    [(failures, furthest)] = goexplore.query(run / "robustify", "SELECT sum(episodes), max(step) FROM failures")[1]
    assert failures > 5 and furthest <= goexplore.inspect(run)["best_length"]
    result = command("evaluate", run, "--episodes", 2, "--workers", 1).stdout
    assert "the one that was explored" in result and "0 of 2" in result
    assert "Policy        ppo, seed 0" in command("inspect", run).stdout  # Taxi has no RAM to speak of.
    assert command("replay", run, "--stage", 1, "-o", tmp_path / "stage.mp4").exit_code == 0


@pytest.mark.usefixtures("workers_in_process")
def test_where_steps_only_cost_a_goal_needs_a_finished_episode(tmp_path):
    summary = goexplore.inspect(goexplore.run("MountainCar", out=tmp_path, until="score=-199", frames="99k", workers=1))
    assert -200 < summary["best_score"] == -summary["best_length"] < -80


def test_the_archive_ignores_workers_and_pauses_and_no_stored_snapshot_is_unpickled(tmp_path):
    settings = {"env": {"map_name": "8x8"}}
    whole = goexplore.run("FrozenLake-v1", out=tmp_path / "whole", frames="2k", workers=2, settings=settings)
    paused = goexplore.run("FrozenLake-v1", out=tmp_path / "paused", frames=500, workers=0, settings=settings)

    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    with closing(sqlite3.connect(paused / "archive.db")) as database, database:
        for table in ("t_cells", "t_planned"):
            assert database.execute(f"SELECT max(length(snapshot)) FROM {table}").fetchall() == [(0,)]
            database.execute(f"UPDATE {table} SET snapshot = ?", [pickle.dumps(Trap())])
    goexplore.resume(paused, frames="2k", workers=0)
    assert goexplore.inspect(paused)["fingerprint"] == goexplore.inspect(whole)["fingerprint"]
    assert goexplore.verify(paused)["mismatches"] == [] and not (tmp_path / "sprung").exists()
    assert goexplore.open_run(paused).cells()["obs"].max() > 16


@pytest.mark.usefixtures("workers_in_process")
def test_a_file_is_loaded_only_with_trust(command, refusal, tmp_path):
    run, demo = tmp_path / "run", tmp_path / "demo.json"
    command("run", f"{VAULT}:make_env", "--set", "env.length=3", "--until", "score=1", "--workers", 1, "--out", run)
    assert command("export", run, "-o", demo, "--trust").exit_code == 0
    assert json.loads(demo.read_text())["env_kwargs"] == {"length": 3}
    goexplore.train(f"{VAULT}:make_env", out=tmp_path / "alone", frames=1, settings={"num_envs": 1})
    video = ("-o", tmp_path / "a.gif")
    for arguments in [
        ("resume", run),
        ("verify", run),
        ("export", run, "-o", demo),
        ("replay", run, *video),
        ("replay", run, "--top", 1, *video),
        ("replay", demo, *video),
        ("robustify", demo, "--out", tmp_path / "policy"),
        ("resume", tmp_path / "alone"),
        ("evaluate", tmp_path / "alone"),
        ("replay", tmp_path / "alone", "--policy", *video),
    ]:
        assert "--trust" in refusal(*arguments)


def test_an_exception_in_a_users_code_shows_its_frames_and_loses_nothing(command, tmp_path):
    (tmp_path / "cells.py").write_text(
        "import pathlib\n"
        "def inner(x):\n"
        "    return x // (x < 12 or not pathlib.Path(__file__).with_name('broken').exists())\n"
        "def cell(state):\n"
        "    return {'x': inner(state.env.x)}\n"
        "def at_once(state):\n"
        "    return state.env.missing\n"
    )
    (tmp_path / "broken").touch()
    start = ("run", f"{VAULT}:make_env", "--frames", "3k", "--workers", 1, "--set", "rollout_steps=3", "--cells")
    errors = command(*start, f"{tmp_path}/cells.py:cell", "--out", tmp_path / "run").stderr
    assert "line 5, in cell" in errors and "line 3, in inner" in errors and "ZeroDivisionError" in errors
    assert "rollouts.py" not in errors
    assert goexplore.inspect(tmp_path / "run")["cells"] > 8
    (tmp_path / "broken").unlink()
    assert command("resume", tmp_path / "run", "--trust", "--workers", 0).exit_code == 0

    errors = command(*start, f"{tmp_path}/cells.py:at_once", "--out", tmp_path / "none").stderr
    assert "line 7, in at_once" in errors and "starting.py" not in errors and not (tmp_path / "none").exists()


@pytest.mark.usefixtures("workers_in_process")
def test_a_minari_dataset_holds_the_exact_images(command, refusal, tmp_path, monkeypatch):
    maze = "goexplore/NoisyMaze-1-v0"
    run = goexplore.run(
        maze, out=tmp_path / "run", until="score=1", workers=1, cells=lambda state: {"at": str(state.env.position)}
    )
    arguments = ("export", run, "--format", "minari", "--top", 3, "-o", tmp_path / "sets/maze-v0")
    assert command(*arguments).exit_code == 0
    assert "exists already" in refusal(*arguments)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "sets"))
    dataset = minari.load_dataset("maze-v0")
    best, env = dataset[0], dataset.recover_environment()
    assert np.array_equal(best.observations, [env.reset(seed=0)[0], *(env.step(each)[0] for each in best.actions)])
    assert (best.rewards.sum(), best.terminations[-1], best.truncations[-1]) == (1, True, False)
    assert dataset.total_episodes > 2 and dataset[1].truncations[-1]


@pytest.mark.parametrize("env", ["MiniGrid-Empty-5x5-v0", "Blackjack-v1", "ALE/Freeway-v5"])
def test_a_minari_dataset_takes_text_tuples_and_atari(env, tmp_path, monkeypatch):
    demo = tmp_path / "demo.json"
    demo.write_text(json.dumps({"env": env, "actions": [0], "score": -1 if "jack" in env else 0}))
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    dataset = minari.load_dataset(goexplore.export(demo, tmp_path / "one-v0", format="minari").name)
    seen, first = dataset[0].observations, gymnasium.make(env).reset(seed=0)[0]
    if isinstance(first, dict):
        assert seen["mission"][0] == first["mission"] and np.array_equal(seen["image"][0], first["image"])
    else:
        assert np.array_equal([each[0] for each in seen] if isinstance(first, tuple) else seen[0], first)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("MountainCat-v0",), "Did you mean MountainCar-v0"),
        (("no_such_package:Thing-v0",), "Install it first"),
        ((VAULT,), "make_env"),
        ((f"{VAULT}:make_env", "--set", "env.lenght=3"), "It takes length, render_mode"),
        (("os:getcwd",), "must return a gymnasium.Env"),
        (("CartPole-v1", "--cells", "downscale"), "Use --cells observation"),
        (("CartPole-v1", "--cells", f"{Path(VAULT).parent}/private_eye.py:cell"), "Only Atari has `ram`"),
        (("pong", "--set", "env.frameskip=1"), "env.frameskip cannot be set"),
        (("pong", "--set", "env.mode=9"), "Choose from 0, 1."),
    ],
)
def test_what_cannot_be_explored_is_refused(arguments, cause, refusal, tmp_path):
    assert cause in refusal("run", *arguments, "--frames", 1, "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.usefixtures("workers_in_process")
def test_a_config_file_as_people_save_it_reads_as_a_clean_one(command, refusal, tmp_path):
    config = tmp_path / "Settings.TOML"
    config.write_bytes(b'\xef\xbb\xbfSelector = "Paper"\r\nRollout-Steps = 7\r\n[ENV]\r\nis_slippery = false\r\n')
    command("run", "frozenlake-v1", "--config", config, "--frames", 1, "--workers", 1, "--out", tmp_path / "run")
    settings = goexplore.inspect(tmp_path / "run")["settings"]
    assert (settings["selector"], settings["rollout_steps"], settings["env"]) == ("paper", 7, {"is_slippery": False})
    for content, cause in {
        b"seed = 1\nSEED = 2": "twice",
        b"seed = 1\n# caf\xe9": "line 2",
        b"\nseed 1": "line 2",
    }.items():
        config.write_bytes(content)
        assert cause in refusal("run", "FrozenLake-v1", "--config", config)
