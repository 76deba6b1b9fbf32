"""A slow environment is not a hung one, and neither its checks nor its search keep a user waiting."""

import re
import time
from functools import partial
from types import SimpleNamespace

import pytest

import goexplore
from goexplore import registry, watchdog
from goexplore.envs.gym import GymSimulator
from goexplore.envs.spec import EnvSpec
from goexplore.workers.pool import InProcessPool, Pool, TaskError

SLOW = """
    class make(Lane):
        def __init__(self, delay=0.0):
            self.delay = delay

        def step(self, action):
            time.sleep(self.delay)
            return super().step(action)
"""


@pytest.fixture
def player(source):
    """Builds a simulator whose steps take that long. Its `play_frames` and `step` are the tasks."""
    with registry.trusting(True):
        yield lambda delay: partial(GymSimulator, EnvSpec.of(f"{source(SLOW)}:make", {"delay": delay}))


@pytest.fixture
def counted(source, monkeypatch):
    """An environment that notes each step in `time.steps`, for clocks that only steps move."""
    monkeypatch.setattr(time, "steps", [], raising=False)
    code = "class make(Maze):\n def step(self, a):\n  time.steps.append(a)\n  return super().step(a)"
    return f"{source(code)}:make"


def long_way(build, steps):
    """A snapshot whose restore plays that many steps, in one task."""
    simulator = build()
    for _ in range(steps):
        simulator.step(0)
    return simulator.snapshot()


def test_a_task_may_outlast_the_timeout_while_its_steps_return(player):
    with Pool(player(0.1), 1, timeout=1) as pool:
        pool.result(pool.submit("restore", long_way(player(0), 15)))
        assert pool.redone == 0


def test_one_step_may_not(player, monkeypatch):
    monkeypatch.setattr("goexplore.workers.pool.ATTEMPTS", 1)
    with Pool(player(600), 1, timeout=0.5) as pool, pytest.raises(TaskError, match=r"no answer for 0\.5 s"):
        pool.result(pool.submit("step", 0))


def test_a_job_that_is_to_stop_does_not_wait_for_a_long_task(player, monkeypatch):
    monkeypatch.setattr("goexplore.watchdog._GRACE_SECONDS", 1)
    monkeypatch.setattr("goexplore.watchdog._reasons_to_stop", [lambda: True])
    with Pool(player(0.1), 1, timeout=60) as pool, pytest.raises(watchdog.Hang, match="at one task"):
        pool.result(pool.submit("restore", long_way(player(0), 600)))


@pytest.mark.parametrize("open_pool", [InProcessPool, partial(Pool, size=1, timeout=60)], ids=["here", "worker"])
def test_a_deadline_ends_the_wait_for_a_task(open_pool, player):
    with open_pool(player(0.1)) as pool:
        task, began = pool.submit("restore", long_way(player(0), 600)), time.monotonic()
        with pytest.raises(watchdog.TimeIsUp), watchdog.giving_up_after(0.3):
            pool.result(task)
        assert 0.3 <= time.monotonic() - began < 10


def test_slow_checks_say_so_and_take_few_steps(counted, command, tmp_path, monkeypatch):
    monkeypatch.setattr("goexplore.envs.pace.time", SimpleNamespace(perf_counter=lambda: 0.02 * len(time.steps)))
    result = command("run", counted, "--frames", 1, "--workers", 0, "--out", tmp_path / "run")
    assert re.search(r"Checking .* ms a step, that takes about \d+ s", result.stderr)
    assert goexplore.inspect(tmp_path / "run")["overhead_frames"] < 700  # of about 5,000


@pytest.mark.parametrize("method", ["default", "paper"])
def test_a_limit_cuts_a_batch_short_and_changes_no_archive(method, source, tmp_path):
    run = partial(goexplore.run, f"{source()}:Maze", workers=0, settings={"method": method, "rollout_steps": 20})
    paused = run(out=tmp_path / "paused", frames=250)
    for frames in (250, 500, 2500):
        assert frames <= goexplore.inspect(paused)["frames"] <= 1.1 * frames
        goexplore.resume(paused, frames={250: 500, 500: 2500, 2500: 5000}[frames], workers=0, trust=True)
    calm = run(out=tmp_path / "calm", frames=5000)
    counts = "SELECT id, times_chosen, times_seen FROM cells ORDER BY id"
    assert goexplore.inspect(paused)["fingerprint"] == goexplore.inspect(calm)["fingerprint"]
    assert goexplore.query(paused, counts) == goexplore.query(calm, counts)


def test_a_run_ends_in_time_with_its_replays(counted, tmp_path, monkeypatch):
    """Each step takes a second."""
    clock = SimpleNamespace(monotonic=lambda: len(time.steps), perf_counter=lambda: len(time.steps))
    for module in ("jobs", "watchdog", "search.job", "search.rollouts"):
        monkeypatch.setattr(f"goexplore.{module}.time", clock)
    monkeypatch.setattr("goexplore.watchdog._TICK_SECONDS", 600)
    run = goexplore.run(counted, out=tmp_path / "run", time=500, workers=0)
    found = goexplore.inspect(run)
    assert 450 <= found["seconds"] <= 550 and found["best_replays"]
