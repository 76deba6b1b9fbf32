"""A project that has been copied runs its own code."""

import json
import shutil
import sys
import textwrap

import pytest

import goexplore
from tests.general.conftest import HEADER

pytestmark = pytest.mark.usefixtures("workers_in_process")

QUICK = {"robustify.warm_up": 0, "robustify.num_envs": 1, "robustify.eval_episodes": 1}
PAYING = """
    from prizes_of_copies import PRIZE

    class Paying(Lane):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            return observation, PRIZE * reward + WAGE * (self.steps == 1), *rest

    WAGE = 0
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Where it was made, and a copy of it as it was then."""
    root = tmp_path_factory.mktemp("project")
    file = root / "original/src/env.py"
    file.parent.mkdir(parents=True)
    file.write_text(HEADER + textwrap.dedent(PAYING))
    (file.parent / "prizes_of_copies.py").write_text("PRIZE = 100")
    run = root / "original/runs/first"
    goexplore.run(f"{file}:Paying", out=run, until="score=100", robustify_frames="1k", workers=0, settings=QUICK)
    return root / "original", shutil.copytree(root / "original", tmp_path_factory.mktemp("kept") / "kept")


@pytest.fixture(params=["today", "release 2"])
def original(request, project):
    place, kept = project
    sys.modules.pop("prizes_of_copies", None)  # It may be from a copy that is about to go.
    shutil.rmtree(place.parent)
    shutil.copytree(kept, place)
    for origin in place.rglob("job.origin") if request.param == "release 2" else ():
        origin.unlink()
    return place


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def is_sound(project):
    return goexplore.verify(project / "runs/first", trust=True)["mismatches"] == []


@pytest.mark.parametrize("place", ["copy", "elsewhere/deep/copy", "original/backup"])
def test_each_command_runs_the_copys_file(original, place, refusal, tmp_path):
    copy = shutil.move(shutil.copytree(original, tmp_path / "on the way/copy"), tmp_path / "moved")
    copy = shutil.copytree(copy, original.parent / place)
    run = copy / "runs/first"
    demo = goexplore.export(run, copy / "demo.json", trust=True)
    assert json.loads(demo.read_text())["env"] == "src/env.py:Paying"
    edit(copy / "src/env.py", "WAGE = 0", "WAGE = 1000")
    assert (is_sound(copy), is_sound(original)) == (False, True)
    assert goexplore.evaluate(run, episodes=1, trust=True)["mean"] >= 1000
    assert "was edited" in refusal("resume", run, "--frames", "9k", "--trust")
    assert str(copy / "src/env.py") in refusal("verify", run)


def test_the_copy_imports_its_own_neighbours(original, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(original / "src")
    copy = shutil.copytree(original, tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__"))
    edit(copy / "src/prizes_of_copies.py", "100", "500")
    assert [is_sound(each) for each in (copy, original, copy)] == [False, True, False]


def test_a_demonstration_with_an_absolute_path_follows_its_project(original, tmp_path):
    demo = {"env": f"{original}/src/env.py:Paying", "actions": [1] * 6, "score": 100}
    (original / "demo.json").write_text(json.dumps(demo))
    copy = shutil.copytree(original, tmp_path / "copy")
    edit(copy / "src/env.py", "WAGE = 0", "WAGE = 1000")
    assert "give 1100" in goexplore.verify(copy / "demo.json", trust=True)["mismatches"][0]


def test_a_job_that_moves_alone_keeps_its_file(original, tmp_path):
    shutil.copytree(original / "runs", tmp_path / "results/runs")
    (original / "runs/first/env.py").write_text("raise SystemExit('a note of what was run')")
    assert is_sound(original) and is_sound(tmp_path / "results")


def test_with_the_originals_job_gone_only_an_origin_tells_which_file_is_meant(original, refusal, tmp_path):
    copy = shutil.copytree(original, tmp_path / "copy")
    shutil.rmtree(original / "runs")
    edit(original / "src/env.py", "WAGE = 0", "WAGE = 1000")
    if not (copy / "runs/first/job.origin").exists():
        assert "Rename the one" in refusal("verify", copy / "runs/first", "--trust")
        (original / "src/env.py").rename(original / "src/newer.py")
    assert is_sound(copy)


def test_a_job_that_was_made_beside_a_namesake_runs_the_file_that_it_was_given(source, tmp_path):
    (source(name="other/env.py")).write_text("raise SystemExit('another project')")
    goexplore.run(f"{source(name='mine/env.py')}:Lane", out=tmp_path / "other/runs/first", until="score=1")
    assert is_sound(tmp_path / "other")
