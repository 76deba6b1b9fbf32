"""A cheap run that keeps finding cells, so that a lost or repeated batch would change its fingerprint."""

import time

import goexplore
from archive.database import holds_job

WALK, FRAMES = "CartPole-v1", 3000


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def frames_in(directory):
    return goexplore.query(directory, "SELECT frames FROM run")[1][0][0] if holds_job(directory) else -1


def outcome(directory):
    """The fingerprint leaves out the counts, which a batch that was applied twice would raise."""
    return goexplore.inspect(directory)["fingerprint"], goexplore.query(directory, "SELECT * FROM cells ORDER BY id")


def read_until(process, words):
    """What the process has said on standard error, up to a line with these words."""
    said = ""
    while words not in said:
        line = process.stderr.readline()
        assert line, said
        said += line
    return said
