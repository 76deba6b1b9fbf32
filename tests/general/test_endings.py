"""However a command ends, it saves its job, closes its environments and leaves no process."""

import signal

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
def test_a_worker_that_ends_itself_fails_the_job_and_leaves_no_process(fault, env, spawn, tmp_path):
    process = spawn("run", env, "--out", tmp_path / "run", "--workers", 1)
    wait_for(lambda: frames_in(tmp_path / "run") > 0)
    (tmp_path / "fault").write_text(fault)
    errors = process.communicate()[1]
    assert (process.returncode, "status 3" in errors or "called sys.exit(0)" in errors) == (1, True)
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
def test_a_hang_in_the_checks_ends(hang, flags, status, env, spawn, tmp_path):
    (tmp_path / "fault").write_text(hang)
    process = spawn("run", env, "--out", tmp_path / "run", *flags)
    if not flags:
        wait_for((tmp_path / "reached").exists)
        process.terminate()
    assert process.wait(timeout=90) == status
    if hang == STUBBORN:
        wait_for(lambda: not any(map(is_alive, left_open(tmp_path))), seconds=10)
    else:
        assert left_open(tmp_path) == []
    assert ("gave no answer" if flags else "Stopped") in process.communicate()[1]


@pytest.mark.parametrize(
    ("flags", "status"),
    [(("--set", "worker_timeout=2"), 1), (("--time", 8), 0), ((), 130), (("--workers", 1), 130)],
    ids=["timeout", "time", "SIGTERM", "SIGTERM with a worker"],
)
def test_a_hang_in_training_ends_with_the_job_saved(flags, status, env, spawn, tmp_path):
    process = spawn("train", env, "--out", tmp_path / "job", "--set", "num_envs=1", *flags)
    wait_for(lambda: frames_in(tmp_path / "job") > 0)
    (tmp_path / "fault").write_text(HANG)
    wait_for(lambda: (tmp_path / "reached").exists() or process.poll() is not None)
    if status == 130:
        process.send_signal(signal.SIGTERM)
    assert process.wait(timeout=90) == status
    assert left_open(tmp_path) == []
    (tmp_path / "fault").unlink()
    frames = frames_in(tmp_path / "job")
    assert frames_in(goexplore.resume(tmp_path / "job", frames=frames + 1, time=60, trust=True)) > frames > 0


def test_a_run_that_hangs_when_its_time_is_up_still_replays_its_score(source, tmp_path, monkeypatch):
    monkeypatch.setattr("goexplore.watchdog._GRACE_SECONDS", 0.5)
    file = source(f"class make(Maze):\n def step(self, a): return {HANG} if self.x > 20 else super().step(a)")
    run = goexplore.run(f"{file}:make", out=tmp_path / "run", time=3, workers=0)
    assert goexplore.inspect(run)["best_replays"] is True
