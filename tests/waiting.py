"""Watching a job that another process is running."""

import time

import goexplore
from archive.database import holds_job


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def frames_in(directory):
    return goexplore.query(directory, "SELECT frames FROM run")[1][0][0] if holds_job(directory) else -1
