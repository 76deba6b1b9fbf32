"""A slow environment is not a hung one, and neither its checks nor its search keep a user waiting."""

import time
from functools import partial

import pytest

from goexplore import registry, watchdog
from goexplore.envs.gym import GymSimulator
from goexplore.envs.spec import Recipe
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
        yield lambda delay: partial(GymSimulator, Recipe.of(f"{source(SLOW)}:make", {"delay": delay}))


def long_way(build, steps):
    """A snapshot whose restore plays that many steps, in one task."""
    simulator = build()
    for _ in range(steps):
        simulator.step(0)
    return simulator.snapshot()


def test_a_task_may_outlast_the_timeout_while_its_steps_return(player):
    with Pool(player(0.1), 1, timeout=1) as pool:
        pool.result(pool.submit("restore", long_way(player(0), 25)))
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
