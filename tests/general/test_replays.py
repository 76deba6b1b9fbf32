"""A score is shown only once it has been replayed, and edited code is noticed."""

import json
import os
import re

import pytest

import goexplore

LATE_FAULTS = {
    "no seed controls": "reward + random.SystemRandom().random()",
    "snapshots miss": "reward + next(self.ticks())",
    "differ between processes": "reward + (os.getpid() != int(os.environ['PARENT']))",
}


def snapshot_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("cause", LATE_FAULTS)
def test_a_best_trajectory_that_does_not_replay_is_explained_and_has_no_score(
    cause, source, command, tmp_path, monkeypatch
):
    monkeypatch.setenv("PARENT", str(os.getpid()))
    file = source(f"""
        import itertools

        class Late(Maze):
            def reset(self, **options):
                count = itertools.count()
                self.ticks = lambda: count  # no copy has what a function holds
                return super().reset(**options)

            def step(self, action):
                observation, reward, *rest = super().step(action)
                return observation, {LATE_FAULTS[cause]} if self.x > 20 else reward, *rest
    """)
    result = command("run", f"{file}:Late", "--frames", "4k", "--workers", 1, "--out", tmp_path / "run")
    assert (result.exit_code, result.stdout, cause in result.stderr) == (1, "", True)
    assert 21 <= int(re.search(r"step (\d+)", result.stderr)[1]) <= 150
    summary = goexplore.inspect(tmp_path / "run")
    assert (summary["best_score"], summary["best_replays"]) == (None, False)
    assert "does not replay" in command("inspect", tmp_path / "run").stdout
    if cause == "no seed controls":
        line = "--env", f"{file}:Late", "--method", "go-explore", "--seeds", 1, "--frames", "4k", "--workers", 0
        assert command("compare", *line, "--out", tmp_path / "all").exit_code == 1
        [job] = json.loads((tmp_path / "all/results.json").read_text())["jobs"]
        assert (job["trajectory_score"], "does not replay" in job["error"]) == (None, True)


CODE = """
    class Road(Lane):
        length = 12
        def step(self, action):
            return super().step(action)

    def cell(state):
        return {"x": state.env.x}

    def in_the_game(state):
        return {"x": state.ram[42] // 8}
"""


@pytest.mark.usefixtures("workers_in_process")
@pytest.mark.parametrize(
    ("env", "cells", "old", "new"),
    [
        ("{}:Road", "auto", "step(action)", "step(1 - action)"),
        ("{}:Road", "auto", "length = 12", "length = 5"),
        ("{}:Road", "{}:cell", "state.env.x", "state.env.x // 2"),
        ("montezuma_revenge", "{}:in_the_game", "// 8", "// 4"),
    ],
)
def test_a_run_whose_code_was_edited_is_refused_untouched(env, cells, old, new, source, refusal, tmp_path):
    file, run = source(CODE), tmp_path / "run"
    goexplore.run(env.format(file), cells=cells.format(file), out=run, frames=500)
    before = snapshot_of(run)
    source(CODE.replace(old, new))
    assert "was edited" in refusal("resume", run, "--frames", "2k", "--trust")
    assert snapshot_of(run) == before
    source(CODE + "    # a comment changes nothing")
    assert goexplore.inspect(goexplore.resume(run, frames="2k", trust=True))["frames"] >= 2000


@pytest.mark.usefixtures("workers_in_process")
def test_a_phase_2_whose_environment_was_edited_is_refused_untouched(source, refusal, tmp_path):
    settings = {"robustify.warm_up": 0, "robustify.num_envs": 1}
    run = goexplore.run(
        f"{source(CODE)}:Road", out=tmp_path / "run", until="score=1", robustify_frames=1, settings=settings
    )
    before = snapshot_of(run)
    source(CODE.replace("step(action)", "step(1 - action)"))
    assert "was edited" in refusal("resume", run, "--frames", "9k", "--trust")
    assert snapshot_of(run) == before


FORGETFUL = """
    class Forgetful(Maze):
        def reset(self, **options):
            self.wins = 0
            return super().reset(**options)

        def step(self, action):
            observation, reward, *rest = super().step(action)
            self.wins += reward
            return observation, reward * self.wins, *rest

        def get_state(self):
            return self.x, self.steps

        def set_state(self, state):
            self.x, self.steps = state
"""


def test_an_incomplete_get_state_is_named_and_its_scores_are_shown_nowhere(source, command, tmp_path):
    run = tmp_path / "run"
    result = command("run", f"{source(FORGETFUL)}:Forgetful", "--frames", "4k", "--workers", 0, "--out", run)
    assert (result.exit_code, "get_state" in result.stderr) == (1, True)
    scores = "SELECT score FROM best UNION SELECT score FROM cells UNION SELECT best_score FROM progress"
    assert goexplore.query(run, scores)[1] == [(None,)]
    assert goexplore.inspect(run, cell=2)["score"] is None
    goexplore.report(run, out=tmp_path / "page.html", trust=True)
    assert sorted(path.name for path in (tmp_path / "page_charts").iterdir()) == ["run-cells.csv", "run-cells.svg"]
