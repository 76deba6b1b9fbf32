"""Putting a report together from its jobs."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from archive.reader import Reader
from goexplore.envs.simulator import Simulator
from goexplore.views.report import diagnosis, headline
from goexplore.views.report.commands import Commands
from goexplore.views.report.curves import curriculum_charts, progress_charts, read_stages
from goexplore.views.report.exploration import describe_archive
from goexplore.views.report.page import Budget, Stopwatch, write_page

_KINDS = {"explore": "Exploration (Phase 1)", "robustify": "Robustifying (Phase 2)", "train": "An agent alone"}


class Subject(NamedTuple):
    """A job to report on."""

    reader: Reader
    commands: Commands
    make_simulator: Callable[[], Simulator]  # one that can draw. If it refuses, the page says why.


def write_report(path: Path, subjects: Sequence[Subject], budget: Budget) -> None:
    by_kind = {kind: [each.reader for each in subjects if each.reader.job.kind == kind] for kind in _KINDS}
    overlaid = {kind: readers for kind, readers in by_kind.items() if len(readers) > 1}
    jobs, watch, runs_left = [], Stopwatch(budget.seconds), len(by_kind["explore"])
    share = budget.shared_by(runs_left)
    for number, subject in enumerate(subjects, start=1):
        kind = subject.reader.job.kind
        share = share._replace(seconds=watch.seconds_left / max(runs_left, 1))  # what one run leaves, the next may use
        jobs.append(_section(subject, share, has_curves=kind not in overlaid) | {"anchor": f"job-{number}"})
        runs_left -= kind == "explore"
    comparisons = [
        {
            "heading": _KINDS[kind],
            "jobs": [job for job in jobs if job["kind"] == kind],
            "columns": dict.fromkeys(name for job in jobs if job["kind"] == kind for name in job["figures"]),
            "charts": progress_charts({str(reader.directory): reader for reader in readers}),
        }
        for kind, readers in overlaid.items()
    ]
    write_page(
        path,
        "report.html",
        title=", ".join(dict.fromkeys(job["env"] for job in jobs)),
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        jobs=jobs,
        comparisons=comparisons,
    )


def _section(subject: Subject, budget: Budget, has_curves: bool) -> dict[str, Any]:
    reader, job, commands = subject.reader, subject.reader.job, subject.commands
    is_search, stages = job.kind == "explore", read_stages(reader)
    cautions = diagnosis.of_search(reader) if is_search else diagnosis.of_phase_2(job, stages, commands)
    return {
        "name": str(reader.directory),
        "kind": job.kind,
        "heading": _KINDS[job.kind],
        "env": job.env,
        "versions": job.versions,
        "is_unfinished": headline.is_unfinished(reader),
        "figures": {figure.name: figure for figure in headline.figures(reader)},
        "command": commands.reproducing(),
        "given_from_python": commands.given_from_python(),
        "is_repeatable": is_search and "agent" not in job.settings,
        "cautions": list(cautions),
        "charts": progress_charts({str(reader.directory): reader}) if has_curves else [],
        "archive": describe_archive(reader, commands, subject.make_simulator, budget) if is_search else None,
        "stages": stages,
        "curriculum_charts": curriculum_charts(reader, stages),
        "evaluate": commands.on_job("evaluate"),
    }
