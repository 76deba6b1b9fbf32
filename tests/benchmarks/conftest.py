import json
import time
from importlib import import_module
from pathlib import Path

import pytest
from click.testing import CliRunner

from benchmarks.timing import Cost

ROOT = Path(__file__).parents[2]


def records():
    return {path: path.stat().st_mtime_ns for folder in ("data", "docs") for path in (ROOT / folder).rglob("*.*")}


@pytest.fixture
def smoke(tmp_path, monkeypatch, command):
    """Runs a benchmark's command on a tiny budget. Returns the results that it wrote, by their paths under data/.

    With `in_process`, the commands that it times are run in this process, which has already imported torch.
    """
    monkeypatch.chdir(ROOT)

    def time_here(*arguments):
        began = time.perf_counter()
        outcome = command(*arguments)
        assert outcome.exit_code == 0, outcome.output
        return Cost(time.perf_counter() - began, processor_seconds=0, peak_bytes=0)

    def run(benchmark, *arguments, in_process=False):
        if in_process:
            monkeypatch.setattr(f"benchmarks.{benchmark}.time_command", time_here)
        before = records()
        main = import_module(f"benchmarks.{benchmark}").main
        outcome = CliRunner().invoke(main, [*arguments, "--smoke", tmp_path, "--workers", "0"], catch_exceptions=False)
        assert outcome.exit_code == 0, outcome.output
        assert records() == before
        data = tmp_path / "data"
        return {
            path.relative_to(data).with_suffix("").as_posix(): json.loads(path.read_text())
            for path in data.rglob("*.json")
        }

    return run
