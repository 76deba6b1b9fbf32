import json
from importlib import import_module
from pathlib import Path

import pytest
from click.testing import CliRunner

ROOT = Path(__file__).parents[2]


def records():
    return {path: path.stat().st_mtime_ns for folder in ("data", "docs") for path in (ROOT / folder).rglob("*.*")}


@pytest.fixture
def smoke(tmp_path, monkeypatch):
    """Runs a benchmark's command on a tiny budget. Returns the results that it wrote, by their paths under data/."""
    monkeypatch.chdir(ROOT)

    def run(benchmark, *arguments):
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
