import configparser
import shutil
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

import gymnasium
import pytest

import goexplore
from goexplore import GoExploreError, registry

SCRIPT = """
    import sys, goexplore, gymnasium

    class Dial:
        turns = 0

    class Safe(gymnasium.Env):
        action_space = gymnasium.spaces.MultiDiscrete([2, 200])
        observation_space = gymnasium.spaces.Dict(turns=gymnasium.spaces.Discrete(9))

        def reset(self, seed=None, options=None):
            self.dial = Dial()
            return {"turns": 0}, {}

        def step(self, action):
            self.dial.turns += int(action[0] == self.dial.turns % 2 and action[1] >= 100)
            return {"turns": self.dial.turns}, float(self.dial.turns == 8), self.dial.turns == 8, False, {}

    gymnasium.register("Safe-v0", "__main__:Safe", max_episode_steps=50)
    run = goexplore.run("Safe-v0", out=sys.argv[1], until="score=1", frames="20k", workers=1)
    summary = goexplore.open_run(run).summary()
    print(summary["best_score"], summary["restoring"], goexplore.verify(run)["mismatches"], "torch" in sys.modules)
"""


def test_a_script_registers_its_own_environment_and_needs_no_main_guard(tmp_path):
    line = [sys.executable, "-c", textwrap.dedent(SCRIPT), tmp_path / "run"]
    assert subprocess.run(line, capture_output=True, text=True).stdout.split() == ["1", "copy", "[]", "False"]


def test_lambdas_serve_both_phases_and_can_be_given_again(tmp_path):
    given = {
        "env": lambda: gymnasium.make("goexplore/Chain-4-v0"),
        "cells": lambda state: {"at": state.observation.sum()},
    }
    settings = {"robustify": {"num_envs": 2, "warm_up": 1}}
    goexplore.run(**given, out=tmp_path, frames=500, workers=1, settings=settings)
    registry.shared.clear()  # as in another process
    with pytest.raises(GoExploreError, match="open_run"):
        goexplore.resume(tmp_path, frames=900)
    run = goexplore.open_run(tmp_path, **given)
    goexplore.resume(run, frames=900, workers=1)
    assert set(run.cells()["at"]) == {1, 2, 3, 4}
    assert run.progress()["frames"].iloc[-1] >= 900
    policy = goexplore.robustify(run, out=tmp_path / "policy", frames=400, workers=1, settings=settings)
    assert goexplore.evaluate(policy, episodes=1, workers=0)["lengths"] == [13]
    assert "return/extrinsic" in goexplore.open_run(policy).progress()
    with pytest.raises(GoExploreError, match="give a function"):
        goexplore.run(given["env"]())


@pytest.mark.usefixtures("workers_in_process")
def test_any_name_of_a_feature_becomes_a_column_and_stays_text(tmp_path):
    odd = """a"b'; DROP TABLE t_cells; --:x"""

    def cell(state):
        return {odd: "<b>", "score": 7, "ID": 8} | ({"late": 1} if state.observation == 2 else {})

    run = goexplore.run("FrozenLake-v1", cells=cell, out=tmp_path, frames=500, workers=1)
    cells = goexplore.open_run(run).cells()
    assert cells[[odd, "score", "feature_score", "feature_ID"]].iloc[0].tolist() == ["<b>", 0, 7, 8]
    assert cells["late"].max() == 1


def test_another_package_offers_its_parts_through_entry_points(command, tmp_path, monkeypatch):
    plugin = Path(__file__).with_name("plugin")
    groups = tomllib.loads((plugin / "pyproject.toml").read_text())["project"]["entry-points"]
    installed = tmp_path / "site/tiny_plugin-1.dist-info"  # as pip would leave it
    installed.mkdir(parents=True)
    (installed / "METADATA").write_text("Name: tiny-plugin\nVersion: 1\n")
    entry_points = configparser.ConfigParser()
    entry_points.read_dict(groups)
    with (installed / "entry_points.txt").open("w") as file:
        entry_points.write(file)
    shutil.copytree(plugin / "tiny_plugin", tmp_path / "site/tiny_plugin")
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setattr(registry, "installed", registry.installed.__wrapped__)
    for kind, name in {"cells": "halves", "selectors": "newest", "explorers": "onward", "agents": "constant"}.items():
        assert name in command("list", kind).stdout

    chain, parts = "goexplore/Chain-8-v0", {"cells": "halves", "selector": "newest", "explorer": "onward"}
    run = goexplore.open_run(goexplore.run(chain, out=tmp_path / "run", frames=1, workers=1, **parts))
    assert (run.cells()["half"].tolist(), run.summary()["best_score"]) == ([0, 1], 10)
    alone = goexplore.train(chain, agent="constant", out=tmp_path / "alone", frames=32, settings={"num_envs": 1})
    assert goexplore.open_run(alone).progress()["return/intrinsic"].iloc[-1] == pytest.approx(17 * 0.1)
