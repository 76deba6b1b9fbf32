"""A comparison as an HTML page."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from markupsafe import Markup

from goexplore.comparing import wording
from goexplore.comparing.results import Row
from goexplore.views.report.charts import Series, curve_chart
from goexplore.views.report.page import write_page

_CHARTS = {  # by kind of curve: its title and axes
    "training": ("Agents alone, in training", "frames", "mean of the last 100 episodes"),
    "trajectory": ("Go-Explore's best trajectory", "frames", "score of one trajectory"),
    "policy": ("Go-Explore's policy, in Phase 2", "frames of Phase 2", "mean score, under its own noise"),
}
_NOTE = "Interquartile means over seeds, with 95% bands. A seed that has stopped keeps its last score."


def write(path: Path, title: str, results: Mapping[str, Any]) -> None:
    curves: dict[str, list[Row]] = {}
    for curve in results["curves"]:
        curves.setdefault(curve["environment"], []).append(curve)
    methods = list(dict.fromkeys(row["method"] for row in results["table"]))
    sections = wording.sections(results["table"])
    write_page(
        path,
        "comparison.html",
        title=title,
        notes=filter(None, [*wording.notes(results["table"]), wording.version_warning(results["jobs"])]),
        sections=[(each, list(_charts(curves.get(each.environment, []), methods))) for each in sections],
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
