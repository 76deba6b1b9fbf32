"""A comparison's table for people: a section for each environment, with only the columns that it fills."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, TextIO

from goexplore.comparing.results import SCORES, Row
from goexplore.quantities import format_score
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
