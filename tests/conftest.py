import gc
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from inspect import signature

import pytest
from click.testing import CliRunner
from filelock import FileLock

import goexplore
from cli import main
from goexplore.workers.pool import InProcessPool

SEEDS = list(map(int, os.environ.get("TEST_SEEDS", "0").split()))

os.environ["OMP_NUM_THREADS"] = "1"  # tests run side by side, and torch's threads would wait for each other
# A full collection scans all of torch's objects. At the usual threshold, collecting takes 5% of the tests' time.
gc.set_threshold(20_000)
# A shell's background job ignores Ctrl-C, and so would the commands that tests start, unless it has a handler here.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def users_home(tmp_path_factory):
    """So that no test's secrets or servers are remembered in the real one."""
    os.environ["GOEXPLORE_HOME"] = str(tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def made_once(tmp_path_factory, worker_id):
    """Makes a job that all of the processes running tests then share."""
    root = tmp_path_factory.getbasetemp() if worker_id == "master" else tmp_path_factory.getbasetemp().parent

    def make(name, start):
        with FileLock(root / f"{name}.lock"):
            return root / name if (root / name).exists() else start(root / name)

    return make


@pytest.fixture(scope="session")
def first_key_run(made_once):
    """A Montezuma run that has the first key. Tests only read it."""
    return made_once(
        "première clé",
        lambda out: goexplore.run("montezuma_revenge", out=out, until="score=100", frames="1M", workers=2),
    )


@pytest.fixture
def run_copy(first_key_run, tmp_path):
    return shutil.copytree(first_key_run, tmp_path / "copy of run", ignore=shutil.ignore_patterns("*-wal", "*-shm"))


@pytest.fixture(scope="session")
def crossing(tmp_path_factory):
    """A demonstration of Freeway: holding UP gets the chicken across once."""
    path = tmp_path_factory.mktemp("demonstrations") / "crossing.json"
    path.write_text(json.dumps({"env": "ALE/Freeway-v5", "actions": [1] * 50, "score": 1}))
    return path


@pytest.fixture(scope="session", params=SEEDS, ids="seed{}".format)
def seed(request):
    """For a test that learns. It must pass whatever this is, which `make test-seeds` checks."""
    return request.param


@pytest.fixture(scope="session")
def trained(crossing, made_once, seed):
    """A policy for Freeway. Tests only read it."""
    settings = {"num_envs": 8, "eval_frames": 20_000, "eval_episodes": 8, "seed": seed}
    return made_once(
        f"policy{seed}", lambda out: goexplore.robustify(crossing, out=out, frames="30k", workers=0, settings=settings)
    )


@pytest.fixture
def workers_in_process(monkeypatch):
    """As `--workers 0`, for tests that are not about workers, whose imports take longer than all the rest."""
    monkeypatch.setattr("goexplore.workers.pool.Pool", lambda build, size, timeout: InProcessPool(build))


@pytest.fixture
def command():
    """Runs a command in this process. An exception other than an exit would be a traceback, and is raised."""
    return lambda *arguments: CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def refusal(command):
    """Runs a command that must fail, and returns its message."""

    def refused(*arguments):
        result = command(*arguments)
        assert result.exit_code != 0
        assert result.stdout == ""
        assert len(result.stderr.splitlines()) <= 2, result.stderr
        return result.stderr

    return refused


@pytest.fixture
def spawn():
    """Starts a command as a process of its own."""
    processes = []

    def start(*arguments, program=("-m", "cli"), **options):
        line = [sys.executable, *program, *map(str, arguments)]
        processes.append(subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "seed" in signature(item.function).parameters and re.search(r"\bseed\d", item.name):
            item.add_marker("learning")
