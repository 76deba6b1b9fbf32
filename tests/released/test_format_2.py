"""What the second release stored opens, whole, and resumes."""

import json
import shutil

import pytest

import goexplore
from tests.released.conftest import unpack_format_2

RUNS = {"montezuma": 400, "ram": 0, "downscaled": 100, "state": 0.9604, "explorer": 5.003}  # with their best scores
POLICIES = {"chain/robustify": 9, "returning": 0.9, "solved": 0.3}  # with a mean that random play is far below


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    return unpack_format_2(tmp_path_factory.mktemp("format_2"))


@pytest.fixture
def job(name, unpacked, tmp_path):
    return shutil.copytree(unpacked / name, tmp_path / "job")


def resume(job):
    frames = goexplore.inspect(job)["frames"]
    goexplore.resume(job, frames=frames + 1, workers=0, device="cpu")
    assert goexplore.inspect(job)["frames"] > frames


@pytest.mark.parametrize("name", [*RUNS, *POLICIES, "chain", "sparse"])
def test_every_row_is_as_it_was(name, job, unpacked):
    for sql, rows in json.loads((unpacked / "views.json").read_text())[name].items():
        assert list(map(list, goexplore.query(job, sql)[1])) == rows, sql


@pytest.mark.parametrize("name", RUNS)
def test_a_run_resumes_and_its_cells_replay(name, job):
    cells = set(goexplore.query(job, "SELECT id, features FROM cells")[1])
    assert goexplore.inspect(job)["best_score"] == pytest.approx(RUNS[name])
    resume(job)
    assert cells <= set(goexplore.query(job, "SELECT id, features FROM cells")[1])
    assert goexplore.verify(job, sample=10)["mismatches"] == []


@pytest.mark.parametrize("name", POLICIES)
def test_training_resumes_with_what_it_had_learnt(name, job):
    assert goexplore.evaluate(job, workers=0)["mean"] > POLICIES[name]
    resume(job)
    assert goexplore.evaluate(job, workers=0, latest=True)["mean"] > POLICIES[name]


@pytest.mark.parametrize("name", ["chain/robustify"])
def test_a_job_keeps_the_ppo_that_it_stored(job):
    assert goexplore.inspect(job)["settings"]["sure_probability"] == 0.9


@pytest.mark.parametrize("name", ["sparse"])
def test_training_from_sparse_features_resumes_with_its_stages(job):
    def stages():
        return [(each["first"], each["goal"]) for each in goexplore.inspect(job)["stages"]]

    before = stages()
    resume(job)
    assert len(before) == 9 and stages() == before
