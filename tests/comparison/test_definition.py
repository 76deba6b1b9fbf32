from pathlib import Path

import pytest

from goexplore import GoExploreError
from goexplore.comparison.definition import define, read_method
from goexplore.comparison.plan import plan

FILE = """
seeds = [3, 4]
frames = "2k"
goal = 9
train = {num_envs = 8, num_steps = 1, n_epochs = 1, clip_range = 0.1}
run.lag = 0
methods = ["ppo", {name = "Patient", use = "dqn", n_epochs = 3, clip_range = 0.3}, "go-explore explorer=random"]

[[environments]]
id = "goexplore/Chain-5-v0"
frames = 700
train = {num_steps = 2, n_epochs = 2}
methods.Patient.clip_range = 0.4

[[environments]]
id = "ms_pacman"
"""


@pytest.fixture
def planned(tmp_path):
    def make(text=FILE, settings=None, **given):
        (tmp_path / "c.toml").write_bytes(text.encode())
        return list(plan(define(tmp_path / "c.toml", given, settings or {}), Path("out")))

    return make


def folders(jobs):
    return [job.folder for job in jobs]


def test_the_most_particular_setting_wins(planned):
    ppo, dqn, explore, elsewhere, *_ = (each.work for each in planned(seeds=1))
    assert ppo.settings == {"num_envs": 8, "num_steps": 2, "n_epochs": 2, "clip_range": 0.1}
    assert dqn.settings == {"num_envs": 8, "num_steps": 2, "n_epochs": 3, "clip_range": 0.4}
    assert explore.settings == {"lag": 0, "explorer": "random"}
    assert [each.method for each in planned(seeds=1)[:3]] == ["ppo", "Patient", "go-explore explorer=random"]
    assert (ppo.frames, ppo.goal) == (700, 9)
    assert (elsewhere.env, elsewhere.frames, elsewhere.settings["num_steps"]) == ("ALE/MsPacman-v5", 2000, 1)


def test_flags_choose_from_the_file_and_override_it(planned):
    jobs = planned(methods=["patient", "rnd"], frames="1k", seeds="100-102", settings={"train.num_steps": "5"})
    assert [(each.work.use, each.work.frames, each.work.settings["num_steps"]) for each in jobs[::3]] == [
        ("dqn", 1000, "5"),
        ("rnd", 1000, "5"),
    ] * 2
    assert [job.seed for job in jobs[:3]] == [100, 101, 102]


@pytest.mark.parametrize(("listed", "named"), [("noisy_dqn",) * 2, ("GoExplore",) * 2, ("noisy-dqn", "Noisy_DQN")])
def test_settings_find_their_method_however_it_is_spelt(planned, listed, named):
    text = FILE.replace('"ppo"', f'"{listed}"').replace("methods.Patient", f"methods.{named}")
    assert planned(text)[0].work.settings["clip_range"] == 0.4


def test_flags_find_the_files_entries_however_they_are_spelt(planned):
    text = FILE.replace('"ppo"', '{use = "noisy_dqn", num_envs = 3}') + "frames = 123"
    [job] = planned(text, seeds=1, environments=["ALE/MsPacman-v5"], methods=["noisy-dqn"])
    assert (job.work.frames, job.work.settings["num_envs"]) == (123, 3)


def test_an_environments_arguments_reach_every_method_as_typed(planned):
    text = FILE.replace("frames = 700", 'env = {Size = 7, Mode = "Hard"}')
    for each in planned(text, settings={"env.Size": 9}, environments=["goexplore/chain-5-v0"]):
        assert each.work.settings.items() >= {("env.Size", 9), ("env.Mode", "Hard")}


def test_a_file_from_windows_in_capitals_plans_the_same_jobs(planned):
    assert folders(planned("\ufeff" + FILE.upper().replace("\n", "\r\n"))) == folders(planned())


def test_only_the_jobs_that_a_change_affects_get_new_folders(planned):
    before = folders(planned())
    assert folders(planned(FILE.replace("Patient", "Slow"))) == before
    assert folders(planned(settings={"train.num_envs": "8"})) == before
    assert folders(planned(settings={"train.clip_range": "1e-1"})) == before
    changed = folders(planned(FILE.replace("lag = 0", "lag = 2")))
    assert [old != new for old, new in zip(before, changed, strict=True)] == ([False] * 4 + [True] * 2) * 2
    assert not set(folders(planned(goal=8))) & set(before)


def test_editing_a_users_file_is_a_change(planned, tmp_path):
    code, methods = tmp_path / "cells.py", [f"go-explore cells={tmp_path}/cells.py:cell"]
    code.write_text("one")
    before = folders(planned(methods=methods))
    code.write_text("two")
    assert not set(folders(planned(methods=methods))) & set(before)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"ppo"', '"pppo"', "Did you mean ppo"),
        ('"ppo"', '"ppo games"', "NAME KEY=VALUE"),
        ('"ppo"', '"ppo", "PPO"', "'ppo' is there 2 times"),
        ('"ppo"', '"ppo seed=1"', "with `seeds`"),
        ('"ppo"', '"ppo robustify_frames=1k"', "is for go-explore"),
        ('"ppo"', '"ppo use=dqn"', "a key of a method's table"),
        ('"ppo"', "3", "list of names or tables"),
        ('use = "dqn"', 'agent = "dqn"', "needs a key such as use"),
        ("seeds", "seed", "Did you mean seeds"),
        ("[3, 4]", "[3, 3]", "2 times"),
        ("[3, 4]", "1_000_000_000_000", "from 1 to 1,000 seeds"),
        ("goal = 9", 'goal = "high"', "goal must be a score"),
        ('frames = "2k"', "", "'ms_pacman' would never end"),
        ("methods.Patient", "methods.Patent", "no method"),
        ("run.lag = 0", "run = 0", "must be a table"),
        ("run.lag", "lag", "run.lag for Go-Explore"),
    ],
)
def test_a_mistake_is_named(planned, old, new, message):
    with pytest.raises(GoExploreError, match=message):
        planned(FILE.replace(old, new))


def test_too_many_jobs_are_refused(planned):
    with pytest.raises(GoExploreError, match="12,000 jobs"):
        planned(seeds=1000, methods=[f"ppo num_envs={count}" for count in range(6)])


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[2].glob("benchmarks/comparisons/*.toml")), ids=lambda p: p.stem
)
def test_the_benchmarks_files_plan_several_methods(path):
    assert len({each.method for each in plan(define(path, {}, {}), Path("out"))}) > 1


def test_a_windows_path_in_a_method_keeps_its_backslashes():
    assert read_method(r"go-explore cells=C:\work\cells.py:cell").settings == {"cells": r"C:\work\cells.py:cell"}
