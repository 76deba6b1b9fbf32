"""A comparison's folder: its jobs with their outcomes, and the results made from them."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from archive.folder import hold
from archive.layout import HOST_NAME, LOCK_NAME
from goexplore.comparison.plan import JOBS, Job, Pairing
from goexplore.comparison.worker import Outcome
from goexplore.errors import GoExploreError
from goexplore.files import Output, head_of, replacing
from goexplore.views.report.page import check_page
from goexplore.views.tables import columns_and_rows, write_csv

_FORMAT = 1
_MARK, _OUTCOME = "comparison.json", "outcome.json"
PAGE = "report.html"
_TABLE = Output("table of results", lambda path: head_of(path).startswith(b"environment,method,"))
_FIGURES = Output("file of results", lambda path: bool(re.match(rb'\{\s*"table": \[', head_of(path))))
_RESULTS = {"results.json": _FIGURES, "table.csv": _TABLE, "jobs.csv": _TABLE}


@contextmanager
def occupying(directory: Path) -> Iterator[Callable[[], None]]:
    """Yields a function to call before each write. It raises if the folder has been renamed."""

    def refuse_moved() -> None:
        if held.path != directory:
            raise GoExploreError(f"{directory} is now {held.path}. To go on, give that as --out.")

    _refuse_other_contents(directory)
    check_page(directory / PAGE, "comparison.html")
    for name, output in _RESULTS.items():
        output.check(directory / name)
    directory.mkdir(parents=True, exist_ok=True)
    with hold(directory) as held:
        with replacing(directory / _MARK) as draft:
            draft.write_text(json.dumps({"format": _FORMAT}) + "\n")
        yield refuse_moved


def _refuse_other_contents(directory: Path) -> None:
    try:
        mark = json.loads(head_of(directory / _MARK))
        found = None if mark["format"] == _FORMAT and len(mark) > 1 else mark["format"]
    except (OSError, ValueError, KeyError, TypeError):
        found = None
    if found is None:
        if directory.is_file() or any(each.name not in (LOCK_NAME, HOST_NAME) for each in directory.glob("[!.]*")):
            raise GoExploreError(f"{directory} holds something other than a comparison. Choose another --out.")
    elif found != _FORMAT:
        raise GoExploreError(f"{directory} has format {found!r:.20}, from a newer goexplore. Upgrade to open it.")


def read_outcome(job: Job) -> Outcome | None:
    """None if there is more to do. A damaged file is made again from the job."""
    try:
        outcome: Outcome = json.loads((job.folder / _OUTCOME).read_bytes())
        return outcome if len(outcome["policy_scores"]) >= job.evaluation_episodes else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def write_outcome(job: Job, outcome: Outcome) -> None:
    with replacing(job.folder / _OUTCOME) as draft:
        draft.write_text(json.dumps(outcome))


def count_others(directory: Path, pairings: Sequence[Pairing]) -> int:
    """The jobs that other definitions have left."""
    planned = {job.folder for each in pairings for job in each.jobs}
    return sum(folder not in planned for folder in (directory / JOBS).glob("*/seed*"))


def write_results(directory: Path, results: dict[str, Any]) -> None:
    with _FIGURES.replacing(directory / "results.json") as draft:
        draft.write_text(_row_to_a_line(results))
    for name in ("table", "jobs"):
        with (
            _TABLE.replacing(directory / f"{name}.csv") as draft,
            draft.open("w", encoding="utf-8", errors="replace", newline="") as file,  # a path need not be Unicode
        ):
            write_csv(*columns_and_rows(results[name]), file)


def _row_to_a_line(results: dict[str, Any]) -> str:
    """JSON in which a diff shows which figure changed."""

    def lines(value: Any) -> str:
        if not isinstance(value, list):
            return json.dumps(value)
        return "[\n" + ",\n".join(f"    {json.dumps(row)}" for row in value) + "\n  ]"

    return "{\n" + ",\n".join(f'  "{key}": {lines(value)}' for key, value in results.items()) + "\n}\n"
