import shlex
import signal

import pytest

import goexplore
from tests.views.pages import edited, warnings
from tests.waiting import wait_for

pytestmark = pytest.mark.usefixtures("workers_in_process")


def test_a_running_job_with_coarse_cells_and_no_pictures(opened, field, spawn, command, tmp_path):
    settings = {"bins": 2, "env.draws": False, "rollout_steps": 5}
    run = goexplore.run(f"{field}:Field", out=tmp_path / "running", frames=2500, workers=0, settings=settings)
    process = spawn("resume", run, "--frames", "1B", "--workers", 0, "--trust")
    wait_for(lambda: goexplore.inspect(run)["limits"] == {"frames": 1e9})
    process.send_signal(signal.SIGSTOP)  # It keeps its database open, and leaves the processor to the report.
    page = opened(run, trust=True)
    assert process.poll() is None
    assert "still running" in page.inner_text(".unfinished")
    assert "Cannot draw" in page.inner_text(".limit")
    assert warnings(page) == ["The cells may be too coarse", "No new cell for a long time"]
    assert page.locator(".caution p code").all_inner_texts() == ["--set bins=4", "--set rollout_steps=10"]
    _, *finer = shlex.split(page.inner_text(".caution .command"))
    assert command(*finer, "--frames", 1, "--workers", 0, "--out", tmp_path / "finer").exit_code == 0
    summary = goexplore.inspect(tmp_path / "finer")
    assert (summary["settings"]["bins"], summary["settings"]["rollout_steps"]) == (4, 5)
    assert summary["cells"] > goexplore.inspect(run)["cells"]


def test_cells_that_are_too_fine(opened, field, tmp_path):
    settings = {"bins": 4000, "env.size": 4000, "batch_size": 4}
    run = goexplore.run(f"{field}:Field", out=tmp_path / "run", frames=4000, workers=1, settings=settings)
    page = opened(run)
    assert warnings(page) == ["The cells may be too fine"]
    assert page.inner_text(".caution code") == "--set bins=2000"
    ten_times_as_slowly = """UPDATE t_cells SET found_at = 10 * found_at;
        UPDATE t_job SET counters = json_set(counters, '$.frames', 10 * json_extract(counters, '$.frames'))"""
    assert warnings(opened(edited(run, tmp_path, ten_times_as_slowly))) == []


@pytest.mark.parametrize(
    ("start", "success_rate", "is_stalled"), [("9", 0, True), ("first", 0.9, False), ("9 - value", 0, False)]
)
def test_a_stalled_curriculum(opened, phase_2, tmp_path, start, success_rate, is_stalled):
    script = f"""
        UPDATE t_job SET counters = json_set(counters, '$.frames', 90000);
        INSERT INTO t_curriculum (frames, stage, seconds, demonstration_id, first, goal, start, success_rate)
        SELECT value * 10000, stage, 0, 1, first, goal, {start}, {success_rate}
        FROM (SELECT * FROM t_curriculum WHERE stage = 1 LIMIT 1), json_each('[1, 3, 5, 7, 9]')"""
    page = opened(edited(phase_2, tmp_path, script))
    assert warnings(page) == ["The curriculum has stalled"] * is_stalled
    assert ("--stage 1" in "".join(page.locator(".caution").all_inner_texts())) == is_stalled
