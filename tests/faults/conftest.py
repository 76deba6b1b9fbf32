import subprocess
import sys

import pytest

HASTY = """
import cli, goexplore.jobs
goexplore.jobs.Job.save_period = property(lambda job: 0.1, lambda job, seconds: None)
cli.main()
"""


@pytest.fixture
def hasty():
    """As `spawn`, but a job saves ten times a second, so that a test need not wait long for it."""
    processes = []

    def start(*arguments, **options):
        line = [sys.executable, "-c", HASTY, *map(str, arguments)]
        processes.append(subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()
