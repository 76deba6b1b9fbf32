"""A comparison for people, as text and as a page: a section for each environment, with the columns that it fills."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from goexplore.comparison.results import SCORES, Row
from goexplore.units import format_score
from goexplore.views.report.charts import Chart, Series, curve_chart, place_charts, write_charts
from goexplore.views.report.page import write_page
from goexplore.views.tables import columns_and_rows, printable, write_table

_HEADINGS = dict(
    zip(SCORES, ("Trajectory", "Policy", "Training", "Trajectory, % human", "Policy, % human"), strict=True)
)
_NOTES = {
    "Restores": "the method returns to saved states of the simulator, which an agent alone cannot.",
    "Frames to goal": "the median of the seeds that reached it, and their range. Go-Explore's episodes are rollouts.",
    "Solved": "a search needs one trajectory with the goal's score, but an agent needs it as the mean of 100 episodes.",
    "Trajectory": "the best single one found, without sticky actions. It does not compare with a policy's score.",
    "Policy": "the saved policy's mean score, from reset in stock Gymnasium.",
    "Training": "the mean score of the last 100 episodes of training.",
}
_HUMANS = "% human: random play is 0 and a human 100, by the published scores of Wang et al. (2016)."
_ESTIMATES = (
    "Scores are interquartile means over seeds, with 95% bootstrap intervals where there are two seeds or more."
)

_MEASURED = {  # by kind of curve
    "training": "mean in training",
    "trajectory": "best trajectory",
    "both_phases": "policy's mean",
    "unseen": "mean on unseen seeds",
}
_NOTE = (
    "Interquartile means over seeds, with 95% bands. A seed that has stopped keeps its last score. "
    "A best trajectory is one lucky episode, and so is far easier to come by than the same mean."
)


class Section(NamedTuple):
    environment: str
    title: str
    rows: list[dict[str, str]]


def sections(table: Sequence[Row]) -> Iterator[Section]:
    for environment, group in groupby(table, key=lambda row: row["environment"]):
        rows = list(group)
        cells, goal = list(map(_cells, rows)), rows[0]["goal"]
        columns = [name for name in cells[0] if any(each[name] for each in cells)]
        title = environment if goal is None else f"{environment}, to a goal of {goal:,}"
        yield Section(environment, title, [{name: each[name] for name in columns} for each in cells])


def notes(table: Sequence[Row]) -> list[str]:
    shown = {column for section in sections(table) for column in section.rows[0]}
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
        write_table(*columns_and_rows(section.rows), out)
        print(file=out)
    print(*notes(table), sep="\n", file=out)


def _cells(row: Row) -> dict[str, str]:
    has_goal, least, most = row["goal"] is not None, row["frames_to_goal_least"], row["frames_to_goal_most"]
    return {
        "Method": row["method"],
        "Restores": "yes" if row["restores"] else "",
        "Jobs": "" if has_goal else str(row["seeds"]),
        "Solved": f"{row['solved']} of {row['seeds']}" if has_goal else "",
        "Failed": str(row["failed"] or ""),
        "Frames to goal": _count(row["frames_to_goal"])
        + (f" ({_count(least)} to {_count(most)})" if least != most else ""),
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
    goals = {row["environment"]: row["goal"] for row in results["table"]}
    shown = [(each, _charts(results["curves"], each.environment, goals)) for each in sections(results["table"])]
    placed = place_charts(path, [(section.environment, chart) for section, charts in shown for chart in charts])
    write_page(
        path,
        "comparison.html",
        title=title,
        notes=filter(None, [*notes(results["table"]), version_warning(results["jobs"])]),
        sections=shown,
        failures=[job for job in results["jobs"] if job["error"] is not None],
        versions=results["versions"],
    )
    write_charts(placed)


def _charts(curves: list[Row], environment: str, goals: Mapping[str, float | None]) -> list[Chart]:
    """One, if there is any curve. It is given those of every environment, so that each keeps its colour."""
    series = {_name(curve): Series(_name(curve), [], []) for curve in curves if curve["kind"] in _MEASURED}
    own = [curve for curve in curves if curve["environment"] == environment and curve["kind"] in _MEASURED]
    series |= {_name(curve): _series(curve) for curve in own}
    chart = curve_chart(
        "All methods", [*series.values()], "all frames used", "score", note=_NOTE, goal=goals[environment]
    )
    return [chart] if own else []


def _name(curve: Row) -> str:
    return f"{curve['method']}{' (restores)' * curve['restores']}: {_MEASURED[curve['kind']]}"


def _series(curve: Row) -> Series:
    low, high = (None, None) if None in curve["low"] else (curve["low"], curve["high"])
    return Series(_name(curve), curve["frames"], curve["score"], low, high, is_stepped=curve["kind"] == "trajectory")
