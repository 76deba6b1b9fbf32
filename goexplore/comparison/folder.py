"""A comparison's folder: its jobs with their outcomes, and the results made from them."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from archive.folder import Folder, hold
from archive.layout import HOST_NAME, LOCK_NAME
from goexplore.comparison.plan import PlannedJob
from goexplore.comparison.worker import Outcome
from goexplore.errors import GoExploreError
from goexplore.files import Output, head_of, replacing
from goexplore.views.report.page import COMPARISON
from goexplore.views.tables import as_csv, columns_and_rows

PAGE = "report.html"
_FORMAT = 1
_MARK = "comparison.json"
_OUTCOME = "outcome.json"
_TABLE = Output("table of results", lambda path: head_of(path).startswith(b"environment,method,"))
_FIGURES = Output("file of results", lambda path: bool(re.match(rb'\{\s*"table": \[', head_of(path))))
_RESULTS = {PAGE: COMPARISON, "results.json": _FIGURES, "table.csv": _TABLE, "jobs.csv": _TABLE}


def check(directory: Path) -> None:
    """It must be new, empty or a comparison's."""
    found = _format_of(directory)
    if found is None:
        if directory.is_file() or any(each.name not in (LOCK_NAME, HOST_NAME) for each in directory.glob("[!.]*")):
            raise GoExploreError(f"{directory} holds something other than a comparison. Choose another --out.")
    elif found != _FORMAT:
        raise GoExploreError(f"{directory} has format {found!r:.20}, from a newer goexplore. Upgrade to open it.")
    for name, output in _RESULTS.items():
        output.check(directory / name)


@contextmanager
def occupying(directory: Path) -> Iterator[Folder]:
    directory.mkdir(parents=True, exist_ok=True)
    with hold(directory) as held:
        _write_json(directory / _MARK, {"format": _FORMAT})
        yield held


def _format_of(directory: Path) -> object:
    """None if it has no mark, or if the file of that name is another's."""
    try:
        mark = json.loads(head_of(directory / _MARK))
        return None if mark["format"] == _FORMAT and len(mark) > 1 else mark["format"]
    except (OSError, ValueError, KeyError, TypeError):
        return None


def read_outcome(job: PlannedJob) -> Outcome | None:
    """None if there is more to do. A damaged file is made again from the job."""
    try:
        outcome: Outcome = json.loads((job.folder / _OUTCOME).read_bytes())
        return outcome if len(outcome["policy_scores"]) >= job.evaluation_episodes else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def write_outcome(job: PlannedJob, outcome: Outcome) -> None:
    _write_json(job.folder / _OUTCOME, outcome)


def _write_json(path: Path, value: object) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(value) + "\n")


def write_results(directory: Path, results: dict[str, Any]) -> None:
    _FIGURES.write_text(directory / "results.json", json.dumps(results, indent=1) + "\n")
    for name in ("table", "jobs"):
        _TABLE.write_text(directory / f"{name}.csv", as_csv(*columns_and_rows(results[name])))
