"""A comparison for people, as text and as a page: a section for each environment, with the columns that it fills."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from goexplore.comparison.results import ESTIMATE, Row
from goexplore.units import format_score
from goexplore.views.report.charts import Chart, Series, place_charts, write_charts
from goexplore.views.report.page import COMPARISON, render
from goexplore.views.tables import printable, write_table

_SCORES = {
    "Trajectory": "trajectory_score",
    "Policy": "policy_score",
    "Training": "training_score",
    "Trajectory, % human": "trajectory_normalised",
    "Policy, % human": "policy_normalised",
}
_NOTES = {  # Each explains the columns that have its key in their name.
    "Restores": "the method returns to saved states of the simulator, which an agent alone cannot.",
    "Frames to goal": "the median of the seeds that reached it, and their range. Go-Explore's episodes are rollouts.",
    "Solved": "a search needs one trajectory with the goal's score, but an agent needs it as the mean of 100 episodes.",
    "Trajectory": "the best single one found, without sticky actions. It does not compare with a policy's score.",
    "Policy": "the saved policy's mean score, from reset in stock Gymnasium.",
    "Training": "the mean score of the last 100 episodes of training.",
    "% human": "random play is 0 and a human 100, by the published scores of Wang et al. (2016).",
}
_MEASURED = {  # The keys are the kinds of curve that are drawn.
    "training": "mean in training",
    "trajectory": "best trajectory",
    "both_phases": "policy's mean",
    "unseen": "mean on unseen seeds",
}
_CHART_NOTE = (
    "Interquartile means over seeds, with 95% bands. A seed that has stopped keeps its last score. "
    "A best trajectory is one lucky episode, and so is far easier to come by than the same mean."
)


class Section(NamedTuple):
    environment: str
    goal: float | None
    columns: list[str]
    rows: list[list[str]]

    @property
    def title(self) -> str:
        return self.environment if self.goal is None else f"{self.environment}, to a goal of {self.goal:,}"


def _sections(table: Sequence[Row]) -> Iterator[Section]:
    for (environment, goal), rows in groupby(table, lambda row: (row["environment"], row["goal"])):
        texts = [dict(_texts(row)) for row in rows]
        columns = [name for name in texts[0] if any(each[name] for each in texts)]
        yield Section(environment, goal, columns, [[each[name] for name in columns] for each in texts])


def _texts(row: Row) -> Iterator[tuple[str, str]]:
    """Each column's name, and its text."""
    yield "Method", row["method"]
    yield "Restores", "yes" if row["restores"] else ""
    yield ("Jobs", str(row["seeds"])) if row["goal"] is None else ("Solved", f"{row['solved']} of {row['seeds']}")
    yield "Failed", str(row["failed"] or "")
    frames = f"{row['frames_to_goal']:,.0f}" if row["solved"] else ""
    if row["frames_to_goal_least"] != row["frames_to_goal_most"]:
        frames += f" ({row['frames_to_goal_least']:,} to {row['frames_to_goal_most']:,})"
    yield "Frames to goal", frames
    yield "Episodes", f"{row['episodes_to_goal']:,.0f}" if row["solved"] else ""
    for name, score in _SCORES.items():
        value, low, high = ("" if row[score + end] is None else format_score(row[score + end]) for end in ESTIMATE)
        yield name, f"{value} [{low}, {high}]" if low else value


def _notes(sections: Sequence[Section]) -> list[str]:
    shown = " ".join(column for section in sections for column in section.columns)
    estimates = (
        "Scores are interquartile means over seeds, with 95% bootstrap intervals where there are two seeds or more."
    )
    return [estimates, *(f"{column}: {note}" for column, note in _NOTES.items() if column in shown)]


def version_warnings(jobs: Sequence[Row]) -> Iterator[str]:
    made_by = sorted({job["version"] for job in jobs} - {None})
    if len(made_by) > 1:
        yield f"These jobs were begun by goexplore {' and '.join(made_by)}, whose defaults may differ. See jobs.csv."


def write_text(table: Sequence[Row], out: TextIO) -> None:
    sections = list(_sections(table))
    for section in sections:
        print(printable(section.title), file=out)
        write_table(section.columns, section.rows, out)
        print(file=out)
    print(*_notes(sections), sep="\n", file=out)


def write_report(path: Path, title: str, results: Mapping[str, Any]) -> None:
    sections = list(_sections(results["table"]))
    charts = {section.environment: _charts(section, results["curves"]) for section in sections}
    placed = place_charts(path, charts.items())
    notes = [*_notes(sections), *version_warnings(results["jobs"])]
    page = render("comparison.html", title=title, notes=notes, sections=sections, charts=charts, results=results)
    COMPARISON.write_text(path, page)
    write_charts(placed)


def _charts(section: Section, curves: list[Row]) -> list[Chart]:
    """One, if the environment has any curve. Those of the others are there empty, so that each keeps its colour."""
    series: dict[str, Series] = {}
    for curve in curves:
        if curve["kind"] in _MEASURED:
            name = f"{curve['method']}{' (restores)' * curve['restores']}: {_MEASURED[curve['kind']]}"
            series.setdefault(name, Series(name, []))
            if curve["environment"] == section.environment:
                band = [] if None in curve["low"] else [curve["low"], curve["high"]]
                points = list(zip(curve["frames"], curve["score"], *band, strict=True))
                series[name] = Series(name, points, is_stepped=curve["kind"] == "trajectory")
    drawn = list(series.values())
    chart = Chart(
        "All methods", "all frames used", "score", drawn, goal=section.goal, has_legend=True, note=_CHART_NOTE
    )
    return [chart] if any(each.points for each in drawn) else []
