"""What jobs have recorded against frames, with jobs of one kind overlaid."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup

from archive.reader import Reader
from goexplore.views.report.charts import Series, curve_chart
from goexplore.views.scores import SCORE_CURVE


class _Curve(NamedTuple):
    title: str
    unit: str
    sql: str  # gives `frames` and `value`


_CURVES = {
    "explore": (
        _Curve("Best trajectory's score", "score", SCORE_CURVE),
        _Curve("Cells", "cells in the archive", "SELECT frames, cells AS value FROM progress"),
        _Curve("Rooms", "rooms reached", "SELECT frames, rooms AS value FROM progress WHERE rooms IS NOT NULL"),
    ),
    "robustify": (
        _Curve("Policy's score in evaluations", "mean score", "SELECT frames, mean AS value FROM evaluations"),
        _Curve(
            "Games that match the demonstration",
            "% of an evaluation",
            "SELECT frames, 100 * success AS value FROM evaluations",
        ),
        _Curve(
            "Steps left to move back",
            "steps, over all stages",
            "SELECT frames, sum(start - first) AS value FROM curriculum GROUP BY frames",
        ),
    ),
    "train": (
        _Curve(
            "Score while training",
            "mean of the last 100 episodes",
            "SELECT frames, value FROM measures WHERE name = 'score/mean'",
        ),
    ),
}
_MEASURES = {
    "return/extrinsic": ("Rewards as the learner gets them", "mean return"),
    "return/intrinsic": ("Exploration bonus", "mean return"),
    "sigma/all": ("Noise in the weights", "mean |σ|"),
}


def progress_charts(readers: Mapping[str, Reader]) -> list[Markup]:
    """The jobs, by name, are of one kind. A chart on which none has a point is left out."""
    kind = next(iter(readers.values())).job.kind
    measures = [
        _Curve(title, unit, f"SELECT frames, value FROM measures WHERE name = '{name}'")
        for name, (title, unit) in _MEASURES.items()
    ]
    charts = []
    for title, unit, sql in (*_CURVES[kind], *measures):
        series = [_series(name, reader.rows(f"{sql} ORDER BY frames")) for name, reader in readers.items()]
        if any(each.x for each in series):
            charts.append(curve_chart(title, series, "frames", unit))
    return charts


def _series(name: str, rows: Sequence[Mapping[str, float]]) -> Series:
    return Series(name, [row["frames"] for row in rows], [row["value"] for row in rows])
