"""Putting a report together from its jobs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from archive.reader import Reader
from goexplore.views.report import commands, headline
from goexplore.views.report.curves import progress_charts
from goexplore.views.report.page import write_page

_KINDS = {"explore": "Exploration (Phase 1)", "robustify": "Robustifying (Phase 2)", "train": "An agent alone"}


class Subject(NamedTuple):
    """A job to report on."""

    reader: Reader
    chosen: Mapping[str, Any]  # its settings that are not defaults


def write_report(path: Path, subjects: Sequence[Subject]) -> None:
    by_kind = {kind: [each.reader for each in subjects if each.reader.job.kind == kind] for kind in _KINDS}
    overlaid = {kind: readers for kind, readers in by_kind.items() if len(readers) > 1}
    jobs = [_section(each, has_curves=each.reader.job.kind not in overlaid) for each in subjects]
    comparisons = [
        {
            "heading": _KINDS[kind],
            "jobs": [job for job in jobs if job["kind"] == kind],
            "charts": progress_charts({str(reader.directory): reader for reader in readers}),
        }
        for kind, readers in overlaid.items()
    ]
    title = ", ".join(dict.fromkeys(job["env"] for job in jobs))
    write_page(path, "report.html", title=title, jobs=jobs, comparisons=comparisons)


def _section(subject: Subject, has_curves: bool) -> dict[str, Any]:
    reader, job = subject.reader, subject.reader.job
    sources = [row["source"] for row in reader.rows("SELECT source FROM demonstrations ORDER BY id")]
    return {
        "name": str(reader.directory),
        "kind": job.kind,
        "heading": _KINDS[job.kind],
        "env": job.env,
        "is_unfinished": headline.is_unfinished(reader),
        "figures": headline.figures(reader),
        "command": commands.reproducing(job, subject.chosen, sources),
        "charts": progress_charts({str(reader.directory): reader}) if has_curves else [],
    }
