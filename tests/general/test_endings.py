"""However a command ends, it saves its job, closes its environments and leaves no process."""

import os
import subprocess
import sys
from contextlib import ExitStack

import psutil
import pytest

import goexplore
from goexplore import GoExploreError
from tests.waiting import frames_in, wait_for

OWNER = """
    class make(Maze):
        def __init__(self):
            self.close = lambda child=subprocess.Popen(["sleep", "600"]): (child.kill(), note.unlink(), child.wait())
            note = HERE / f"open-{self.close.__defaults__[0].pid}"
            note.touch()

        def step(self, action):
            if (HERE / "fault").exists():
                (HERE / "reached").touch()
                exec(compile((HERE / "fault").read_text(), "fault", "exec"))
            return super().step(action)
"""


def left_open(folder):
    return [path.name for path in folder.glob("open-*")]


def is_alive(note):
    try:
        return psutil.Process(int(note.removeprefix("open-"))).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.fixture
def env(source):
    return f"{source(OWNER)}:make"


@pytest.fixture
def impatient():
    """Starts a command as a process of its own, which soon gives up on a hang once it is to stop."""
    script = "from goexplore import watchdog as w; w._GRACE_SECONDS = w._START_UP_SECONDS = 0.5; import cli; cli.main()"
    with ExitStack() as stack:

        def start(*arguments):
            line = [sys.executable, "-c", script, *map(str, arguments)]
            process = stack.enter_context(subprocess.Popen(line, stderr=subprocess.PIPE, text=True))
            stack.callback(process.kill)
            return process

        yield start


@pytest.mark.usefixtures("short_checks")
def test_every_function_closes_its_environments(env, tmp_path):
    settings = {
        "robustify.num_envs": 4,
        "robustify.warm_up": 0,
        "robustify.eval_episodes": 1,
        "robustify.shortening": 0,
    }
    run = goexplore.run(env, out=tmp_path / "run", until="score=1", robustify_frames=1000, workers=1, settings=settings)
    goexplore.evaluate(run, episodes=1, trust=True, workers=0)
    goexplore.verify(run, sample=1, trust=True)
    goexplore.report(run, out=tmp_path / "report.html", trust=True)
    (tmp_path / "fault").write_text("1 / 0")
    with pytest.raises(ZeroDivisionError) as kept:  # whose frames still hold the simulator
        goexplore.run(env, out=tmp_path / "broken")
    assert kept.traceback and left_open(tmp_path) == []


@pytest.mark.parametrize("fault", ["os._exit(3)", "sys.exit(0)"])
@pytest.mark.usefixtures("short_checks")
def test_a_worker_that_ends_itself_fails_the_job_and_leaves_no_process(fault, env, command, tmp_path):
    (tmp_path / "fault").write_text(f"if os.getpid() != {os.getpid()} and self.x > 10: {fault}")
    result = command("run", env, "--out", tmp_path / "run", "--workers", 1)
    assert result.exit_code == 1
    assert "status 3" in result.stderr or "called sys.exit(0)" in result.stderr
    wait_for(lambda: not any(map(is_alive, left_open(tmp_path))), seconds=10)


def test_sys_exit_in_this_process_saves_the_job(source, tmp_path):
    file = source("class make(Maze):\n def step(self, a): return sys.exit() if self.x > 20 else super().step(a)")
    with pytest.raises(GoExploreError, match=r"called sys\.exit\(None\)"):
        goexplore.run(f"{file}:make", out=tmp_path / "run", workers=0)
    assert goexplore.inspect(tmp_path / "run")["cells"] > 15


HANG = "time.sleep(600)"
STUBBORN = """import ctypes
lock = ctypes.create_string_buffer(99)
for _ in range(2):
    ctypes.CDLL(None).pthread_mutex_lock(lock)
"""


@pytest.mark.parametrize(
    ("hang", "flags", "status"),
    [
        (HANG, ("--set", "worker_timeout=1s"), 1),
        (HANG, ("--time", 1), 1),
        (HANG, (), 130),
        (STUBBORN, ("--set", "worker_timeout=1"), 1),
    ],
    ids=["timeout", "time", "SIGTERM", "in C"],
)
def test_a_hang_in_the_checks_ends(hang, flags, status, env, impatient, tmp_path):
    (tmp_path / "fault").write_text(hang)
    process = impatient("run", env, "--out", tmp_path / "run", *flags)
    if not flags:
        wait_for((tmp_path / "reached").exists)
        process.terminate()
    assert process.wait(timeout=90) == status
    if hang == STUBBORN:
        wait_for(lambda: not any(map(is_alive, left_open(tmp_path))), seconds=10)
    else:
        assert left_open(tmp_path) == []
    assert ("gave no answer" if flags else "Stopped") in process.communicate()[1]


HANG_IN_TRAINING = f"""
self.steps_in_job = getattr(self, "steps_in_job", 0) + (HERE / "job/archive.db").exists()
if self.steps_in_job > 40:
    (HERE / "hanging").touch()
    {HANG}
"""
TRAINING = ("--set", "num_envs=1", "--set", "num_steps=8")


def assert_saved_and_closed(folder):
    assert left_open(folder) == []
    (folder / "fault").unlink()
    frames = frames_in(folder / "job")
    assert frames_in(goexplore.resume(folder / "job", frames=frames + 1, time=60, trust=True)) > frames > 0


@pytest.mark.usefixtures("short_checks")
@pytest.mark.parametrize(("flags", "status"), [(("--set", "worker_timeout=1"), 1), (("--time", 2), 0)], ids=str)
def test_a_hang_in_training_ends_with_the_job_saved(flags, status, env, command, tmp_path, monkeypatch):
    monkeypatch.setattr("goexplore.watchdog._GRACE_SECONDS", 0.5)
    monkeypatch.setattr("goexplore.api.runner.gains_from_workers", lambda *_: False)  # A worker would be replaced.
    (tmp_path / "fault").write_text(HANG_IN_TRAINING)
    assert command("train", env, "--out", tmp_path / "job", *TRAINING, *flags).exit_code == status
    assert_saved_and_closed(tmp_path)


@pytest.mark.parametrize("flags", [(), ("--workers", 1)], ids=["here", "in a worker"])
def test_sigterm_ends_a_hang_in_training_with_the_job_saved(flags, env, impatient, tmp_path):
    (tmp_path / "fault").write_text(HANG_IN_TRAINING)
    process = impatient("train", env, "--out", tmp_path / "job", *TRAINING, *flags)
    wait_for((tmp_path / "hanging").exists)
    process.terminate()
    assert process.wait(timeout=90) == 130
    assert_saved_and_closed(tmp_path)


def test_a_run_that_hangs_when_its_time_is_up_still_replays_its_score(source, tmp_path, monkeypatch):
    monkeypatch.setattr("goexplore.watchdog._GRACE_SECONDS", 0.5)
    file = source(f"class make(Maze):\n def step(self, a): return {HANG} if self.x > 20 else super().step(a)")
    run = goexplore.run(f"{file}:make", out=tmp_path / "run", time=1, workers=0)
    assert goexplore.inspect(run)["best_replays"] is True
