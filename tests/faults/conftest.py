from functools import partial

import pytest

HASTY = """
import signal, cli, goexplore.jobs

pauses = []
signal.signal(signal.SIGUSR1, lambda *_: pauses.append(signal.SIGSTOP))

def save_period(job):
    if pauses:
        signal.raise_signal(pauses.pop())
    return 0.1

goexplore.jobs.Job.save_period = property(save_period, lambda job, seconds: None)
cli.main()
"""


@pytest.fixture
def hasty(spawn):
    """As `spawn`, but a job saves ten times a second, so that a test need not wait long for it.

    SIGUSR1 stops it between two saves, until SIGCONT.
    """
    return partial(spawn, program=("-c", HASTY))
