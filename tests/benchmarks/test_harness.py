import json

import pytest
from click.testing import CliRunner

from benchmarks.harness import command


def note(bench):
    is_resumed = bench.folder.exists()
    bench.folder.mkdir(parents=True, exist_ok=True)
    return {"frames": bench.frames("5M"), "seeds": bench.some(range(3)), "is_resumed": is_resumed}


TRIALS = dict.fromkeys(("room/seed0", "room/seed1", "rooms/seed0", "hall"), note)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments, resumes=False: CliRunner().invoke(command("", "toy", TRIALS, resumes=resumes), arguments)


@pytest.mark.parametrize(
    ("patterns", "names"),
    [
        ([], list(TRIALS)),
        (["room"], ["room/seed0", "room/seed1"]),
        (["hall", "*0", "room/seed0"], ["room/seed0", "rooms/seed0", "hall"]),
    ],
)
def test_patterns_choose_trials_in_the_tables_order(run, tmp_path, patterns, names):
    assert run(*patterns, "--list").stdout.split() == names
    assert not any(tmp_path.iterdir())


def test_a_pattern_that_matches_nothing_is_refused_before_any_trial_runs(run, tmp_path):
    outcome = run("room", "cellar")
    assert outcome.exit_code != 0
    assert "'cellar'" in outcome.stderr
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("resumes", [False, True])
def test_a_result_is_stamped_and_only_a_benchmark_that_resumes_keeps_its_jobs(run, tmp_path, resumes):
    for _ in range(2):
        run("hall", resumes=resumes)
    result = json.loads((tmp_path / "data/toy/hall.json").read_text())
    assert result["hardware"]
    assert "torch" in result["versions"]
    assert (result["frames"], result["seeds"], result["is_resumed"]) == ("5M", [0, 1, 2], resumes)


def test_a_smoke_run_is_small_and_stays_in_its_folder(run, tmp_path):
    run("hall", "--smoke", "trial", resumes=True)
    assert [path.name for path in tmp_path.iterdir()] == ["trial"]
    result = json.loads((tmp_path / "trial/data/toy/hall.json").read_text())
    assert result["frames"] < 10_000
    assert result["seeds"] == [0]
