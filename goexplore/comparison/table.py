"""A comparison for people, as text and as a page: a section for each environment, with the columns that it fills."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from markupsafe import Markup

from goexplore.comparison.results import SCORES, Row
from goexplore.units import format_score
from goexplore.views.report.charts import Series, curve_chart
from goexplore.views.report.page import write_page
from goexplore.views.tables import printable, write_table

_HEADINGS = dict(
    zip(SCORES, ("Trajectory", "Policy", "Training", "Trajectory, % human", "Policy, % human"), strict=True)
)
_NOTES = {
    "Restores": "the method returns to saved states of the simulator, which an agent alone cannot.",
    "Frames to goal": "the median of the seeds that reached it, as for episodes. Go-Explore's are its rollouts.",
    "Trajectory": "the best single one found, without sticky actions. It does not compare with a policy's score.",
    "Policy": "the saved policy's mean score, from reset in stock Gymnasium.",
    "Training": "the mean score of the last 100 episodes of training.",
}
_HUMANS = "% human: random play is 0 and a human 100, by the published scores of Wang et al. (2016)."
_ESTIMATES = (
    "Scores are interquartile means over seeds, with 95% bootstrap intervals where there are two seeds or more."
)

_CHARTS = {  # by kind of curve: its title and axes
    "training": ("Agents alone, in training", "frames", "mean of the last 100 episodes"),
    "trajectory": ("Go-Explore's best trajectory", "frames", "score of one trajectory"),
    "policy": ("Go-Explore's policy, in Phase 2", "frames of Phase 2", "mean score, under its own noise"),
    "unseen": ("The policy of solve", "frames of both phases", "mean score, on unseen seeds"),
}
_NOTE = "Interquartile means over seeds, with 95% bands. A seed that has stopped keeps its last score."


class Section(NamedTuple):
    environment: str
    title: str
    columns: list[str]
    rows: list[list[str]]


def sections(table: Sequence[Row]) -> Iterator[Section]:
    for environment, group in groupby(table, key=lambda row: row["environment"]):
        rows = list(group)
        cells, goal = list(map(_cells, rows)), rows[0]["goal"]
        columns = [name for name in cells[0] if any(each[name] for each in cells)]
        title = environment if goal is None else f"{environment}, to a goal of {goal:,}"
        yield Section(environment, title, columns, [[each[name] for name in columns] for each in cells])


def notes(table: Sequence[Row]) -> list[str]:
    shown = {column for section in sections(table) for column in section.columns}
    found = [_ESTIMATES, *(f"{column}: {note}" for column, note in _NOTES.items() if column in shown)]
    return [*found, _HUMANS] if any("human" in column for column in shown) else found


def version_warning(jobs: Sequence[Row]) -> str:
    """Empty if one release began them all."""
    made_by = sorted({job["version"] for job in jobs} - {None})
    if len(made_by) < 2:
        return ""
    return f"These jobs were begun by goexplore {' and '.join(made_by)}, whose defaults may differ. See jobs.csv."


def write_text(table: Sequence[Row], out: TextIO) -> None:
    for section in sections(table):
        print(printable(section.title), file=out)
        write_table(section.columns, section.rows, out)
        print(file=out)
    print(*notes(table), sep="\n", file=out)


def _cells(row: Row) -> dict[str, str]:
    has_goal = row["goal"] is not None
    return {
        "Method": row["method"],
        "Restores": "yes" if row["restores"] else "",
        "Jobs": "" if has_goal else str(row["seeds"]),
        "Solved": f"{row['solved']} of {row['seeds']}" if has_goal else "",
        "Failed": str(row["failed"] or ""),
        "Frames to goal": _count(row["frames_to_goal"]),
        "Episodes": _count(row["episodes_to_goal"]),
    } | {heading: _estimate(row, score) for score, heading in _HEADINGS.items()}


def _count(count: float | None) -> str:
    return "" if count is None else f"{count:,.0f}"


def _estimate(row: Row, score: str) -> str:
    value, low, high = (row[score + part] for part in ("", "_low", "_high"))
    if value is None:
        return ""
    return format_score(value) + ("" if low is None else f" [{format_score(low)}, {format_score(high)}]")


def write_report(path: Path, title: str, results: Mapping[str, Any]) -> None:
    curves: dict[str, list[Row]] = {}
    for curve in results["curves"]:
        curves.setdefault(curve["environment"], []).append(curve)
    methods = list(dict.fromkeys(row["method"] for row in results["table"]))
    shown = sections(results["table"])
    write_page(
        path,
        "comparison.html",
        title=title,
        notes=filter(None, [*notes(results["table"]), version_warning(results["jobs"])]),
        sections=[(each, list(_charts(curves.get(each.environment, []), methods))) for each in shown],
        failures=[job for job in results["jobs"] if job["error"] is not None],
        versions=results["versions"],
    )


def _charts(curves: list[Row], methods: list[str]) -> Iterator[Markup]:
    """Every chart is given every method, so that each keeps its colour."""
    for kind, (title, x_label, y_label) in _CHARTS.items():
        if drawn := {curve["method"]: _series(curve) for curve in curves if curve["kind"] == kind}:
            series = [drawn.get(method, Series(method, [], [])) for method in methods]
            yield curve_chart(title, series, x_label, y_label, note=_NOTE)


def _series(curve: Row) -> Series:
    name = curve["method"] + (" (restores)" if curve["restores"] else "")
    band = () if None in curve["low"] else (curve["low"], curve["high"])
    return Series(name, curve["frames"], curve["score"], *band)
