import json
import os
import signal
import time

import psutil
import pytest

import goexplore

CHAIN = "goexplore/Chain-3-v0"
SMALL = ("--env", CHAIN, "--workers", 1)
FRAGILE = """
import os
from goexplore.search.selectors import SELECTORS

def selector(archive):
    if not os.path.exists(__file__ + ".mended"):
        if os.environ["GOEXPLORE_JOB"].endswith("seed0"):
            raise ValueError("on purpose")
        if os.environ["GOEXPLORE_JOB"].endswith("seed1"):
            os._exit(7)
    return SELECTORS["frontier"](archive)
"""


def test_jobs_that_share_a_worker_give_what_the_commands_give(tmp_path):
    settings = {"num_envs": 4, "num_steps": 60}
    arguments = {"environments": [CHAIN], "methods": ["ppo"], "frames": "3k", "goal": 3, "evaluation_episodes": 3}
    arguments |= {"settings": {"train": settings}, "out": tmp_path / "all", "workers": 0}
    results = goexplore.compare(seeds=2, **arguments)
    alone = goexplore.train(CHAIN, out=tmp_path / "one", frames="3k", until="mean=3", settings=settings | {"seed": 1})
    job, summary = results["jobs"][1], goexplore.inspect(alone)
    assert (job["frames"], job["episodes"], job["training_score"]) == tuple(
        map(summary.get, ("frames", "episodes", "mean"))
    )
    assert job["solved"] and job["episodes"] >= 100

    from goexplore.policies.evaluation import Evaluator

    evaluator = Evaluator((alone / "policy.safetensors").read_bytes())
    assert job["policy_score"] == pytest.approx(sum(evaluator.evaluate(seed).score for seed in (1, 2, 3)) / 3)
    measured = goexplore.query(alone, "SELECT frames FROM measures WHERE name = 'score/mean' ORDER BY frames")[1]
    assert [frames for (frames,) in measured] == list(range(240, job["frames"] + 1, 240))
    assert "<polygon" in (tmp_path / "all/report.html").read_text()
    assert goexplore.compare(seeds=2, **arguments) == results


def test_failed_jobs_are_reported_and_only_they_are_run_again(command, tmp_path):
    (tmp_path / "fragile.py").write_text(FRAGILE)
    method = f"go-explore selector={tmp_path}/fragile.py:selector batch_size=2"
    line = ("compare", *SMALL, "--method", method, "--frames", 1, "--out", tmp_path / "out", "--format", "json")
    first = command(*line, "--seeds", 3)
    assert first.exit_code == 1
    assert 'fragile.py", line 8' in first.stderr and "ValueError: on purpose" in first.stderr
    assert "status 7" in first.stderr
    assert [(row["seeds"], row["failed"]) for row in json.loads(first.stdout)] == [(1, 2)]

    (tmp_path / "fragile.py.mended").touch()
    second = command(*line, "--seeds", "1,2", "--workers", 0)
    assert (second.exit_code, json.loads(second.stdout)[0]["seeds"]) == (0, 2)
    assert "Running 1 of 2 jobs" in second.stderr
    assert "left out: 1." in second.stderr


def test_ctrl_c_ends_every_process_and_a_second_comparison_is_kept_out(spawn, refusal, tmp_path):
    line = ("compare", *SMALL, "--method", "go-explore", "--frames", "1B", "--out", tmp_path)
    process, deadline = spawn(*line), time.monotonic() + 120
    while len(family := psutil.Process(process.pid).children(recursive=True)) < 2:
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.1)
    assert "Another process is writing" in refusal(*line)
    os.kill(process.pid, signal.SIGINT)
    assert process.wait(60) == 130
    _, alive = psutil.wait_procs(family, timeout=10)
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("ppo num_env=1", "Did you mean num_envs"),
        ("cts", "cannot learn from vector"),
        ("go-explore selector=nope", f"'go-explore selector=nope' in '{CHAIN}': Unknown selector"),
    ],
)
def test_a_bad_method_is_refused_before_any_job_starts(refusal, tmp_path, method, message):
    out = tmp_path / "out"
    assert message in refusal(
        "compare", "--env", CHAIN, "--method", "dqn", "--method", method, "--frames", 9, "--out", out
    )
    assert not out.exists()


def test_a_folder_of_other_things_is_left_alone(refusal, tmp_path):
    (tmp_path / "jobs").mkdir()
    (tmp_path / "report.html").write_text("mine")
    assert "other than a comparison" in refusal(
        "compare", *SMALL, "--method", "go-explore", "--frames", 9, "--out", tmp_path
    )
    assert sorted(each.name for each in tmp_path.iterdir()) == ["jobs", "report.html"]
