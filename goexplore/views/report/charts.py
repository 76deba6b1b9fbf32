"""Charts as SVG, which needs no script and stays sharp in print. Each is also written as a file, with its numbers."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from markupsafe import Markup

from goexplore.files import Output, head_of
from goexplore.units import format_count
from goexplore.views.report.page import render
from goexplore.views.tables import write_csv

_WIDTH, _HEIGHT = 420, 260
_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 18, 10, 44  # margins
_TICKS = 5  # on an axis, roughly
_MOST_POINTS = 400  # of a series: about one for each pixel
_MOST_MARKED_POINTS = 12
_COLOURS = 8  # as many as chart.css names. Further series are dashed.
_SVG_OPENING = b'<svg xmlns="http://www.w3.org/2000/svg" class="plotted" '
_CSV_HEADER = re.compile(rb"(series,.*,low,high|step of .*,episodes)\r*\n")


class Series(NamedTuple):
    """A curve, with x ascending. `low` and `high`, if given, bound a band around it."""

    name: str
    x: Sequence[float]
    y: Sequence[float]
    low: Sequence[float] | None = None
    high: Sequence[float] | None = None
    is_stepped: bool = False  # each value holds until the next


@dataclass
class Chart:
    title: str
    drawing: dict[str, Any]  # for the templates
    columns: list[str]
    rows: list[tuple[Any, ...]]  # all of its numbers, of which a long curve draws only some

    def __html__(self) -> Markup:
        return render("chart.html", title=self.title, **self.drawing)


_DRAWING = Output("chart", lambda path: head_of(path).lstrip().startswith(_SVG_OPENING))
_NUMBERS = Output("table of a chart", lambda path: bool(_CSV_HEADER.match(head_of(path))))


def place_charts(page: Path, charts: Iterable[tuple[str, Chart]]) -> dict[Path, Chart]:
    """Each chart by its SVG file, in a folder beside the page. Refuses a place that another's file has.

    Each comes with the name of the page's section that it is in.
    """
    folder = page.with_name(f"{page.stem}_charts")
    placed: dict[Path, Chart] = {}
    for section, chart in charts:
        name = re.sub(r"[\W_]+", "-", f"{section[-60:]} {chart.title}".lower().replace("'", ""), flags=re.ASCII).strip(
            "-"
        )
        while (path := folder / f"{name}.svg") in placed:
            name += "-again"
        _DRAWING.check(path)
        _NUMBERS.check(path.with_suffix(".csv"))
        placed[path] = chart
    return placed


def write_charts(placed: Mapping[Path, Chart]) -> None:
    for path, chart in placed.items():
        with _DRAWING.replacing(path) as draft:
            draft.write_text(render("chart.svg", title=chart.title, **chart.drawing), "utf-8", "replace")
        with (
            _NUMBERS.replacing(path.with_suffix(".csv")) as draft,
            draft.open("w", encoding="utf-8", errors="replace") as out,
        ):
            write_csv(chart.columns, chart.rows, out)


class _Axis:
    """Spans the values and zero, between round numbers, and maps them to pixels."""

    def __init__(self, values: Iterable[float], first_pixel: int, last_pixel: int) -> None:
        spanned = [0.0, *values]
        least, most = min(spanned), max(spanned)
        rough = (most - least or 1) / _TICKS
        if all(value % 1 == 0 for value in spanned):
            rough = max(rough, 1)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * multiple for multiple in (1, 2, 5, 10) if power * multiple >= rough * (1 - 1e-9))
        first = math.floor(least / step)
        self._ticks = [step * each for each in range(first, max(math.ceil(most / step), first + 1) + 1)]
        self._first_pixel, self._pixels = first_pixel, last_pixel - first_pixel

    def __call__(self, value: float) -> float:
        share = (value - self._ticks[0]) / (self._ticks[-1] - self._ticks[0])
        return round(self._first_pixel + share * self._pixels, 1)

    def ticks(self) -> list[tuple[float, str]]:
        return [(self(tick), _label(tick)) for tick in self._ticks]


def curve_chart(
    title: str,
    series: Sequence[Series],
    x_label: str,
    y_label: str,
    *,
    note: str = "",
    legend: bool = True,
    goal: float | None = None,
) -> Chart:
    """A figure of one or more curves. A series keeps the colour of its position, even if an earlier one is empty."""
    points = [_points(each) for each in series]
    heights = [value for each in points for point in each for value in point[1:]]
    x = _Axis((point[0] for each in points for point in each), _LEFT, _WIDTH - _RIGHT)
    y = _Axis(heights if goal is None else [*heights, goal], _HEIGHT - _BOTTOM, _TOP)

    def pixels(points: Sequence[tuple[float, ...]], column: int) -> list[tuple[float, float]]:
        return [(x(point[0]), y(point[column])) for point in points]

    curves = [
        {
            "name": each.name,
            "style": f"colour-{number % _COLOURS}" + (" dashed" if legend and number >= _COLOURS else ""),
            "line": pixels(drawn, 1),
            "is_marked": len(drawn) <= _MOST_MARKED_POINTS and not each.is_stepped,
            "band": pixels(drawn, 2) + pixels(drawn[::-1], 3) if len(drawn[0]) > 2 else [],
        }
        for number, (each, drawn) in enumerate(zip(series, points, strict=True))
        if drawn
    ]
    marks = {"curves": curves, "legend": legend, "goal": None if goal is None else y(goal)}
    rows = [(each.name, *point, None, None)[:5] for each in series for point in _all_points(each)]
    return Chart(
        title, _drawing(note, (x, x_label), (y, y_label)) | marks, ["series", x_label, y_label, "low", "high"], rows
    )


def bar_chart(
    title: str, heights: Mapping[int, float], x_label: str, y_label: str, *, end: int, note: str = ""
) -> Chart:
    """A figure with a bar at some of the whole numbers from 0 to `end`."""
    x = _Axis([end, *heights], _LEFT, _WIDTH - _RIGHT)
    y = _Axis(heights.values(), _HEIGHT - _BOTTOM, _TOP)
    width = round(min(max(0.8 * (x(1) - x(0)), 1.5), 16), 1)
    bars = [
        {"x": x(at) - width / 2, "y": y(height), "width": width, "height": round(y(0) - y(height), 1)}
        | {"name": f"{x_label} {at:,}: {height:,} {y_label}"}
        for at, height in heights.items()
    ]
    return Chart(
        title, _drawing(note, (x, x_label), (y, y_label)) | {"bars": bars}, [x_label, y_label], [*heights.items()]
    )


def _drawing(note: str, x: tuple[_Axis, str], y: tuple[_Axis, str]) -> dict[str, Any]:
    return {
        "note": note,
        "width": _WIDTH,
        "height": _HEIGHT,
        "plot": {"left": _LEFT, "right": _WIDTH - _RIGHT, "top": _TOP, "bottom": _HEIGHT - _BOTTOM},
        "x": {"ticks": x[0].ticks(), "label": x[1]},
        "y": {"ticks": y[0].ticks(), "label": y[1]},
    } | {"curves": [], "bars": [], "legend": False, "goal": None}


def _all_points(series: Series) -> list[tuple[float, ...]]:
    """(x, y), or (x, y, low, high)."""
    band = [] if series.low is None or series.high is None else [series.low, series.high]
    return [point for point in zip(series.x, series.y, *band, strict=True) if all(map(math.isfinite, point))]


def _points(series: Series) -> list[tuple[float, ...]]:
    """Those to draw. The first and the last are always kept."""
    points = _all_points(series)
    if series.is_stepped:
        points = [now for at, now in enumerate(points) if at in (0, len(points) - 1) or now[1:] != points[at - 1][1:]]
    points = points[: -1 : math.ceil(len(points) / _MOST_POINTS) or 1] + points[-1:]
    if series.is_stepped:
        return points[:1] + [corner for last, now in pairwise(points) for corner in ((now[0], *last[1:]), now)]
    return points


def _label(tick: float) -> str:
    size = format_count(abs(tick)) if 1000 <= abs(tick) < 1e12 else f"{abs(tick):.3g}"
    return f"-{size}" if tick < 0 else size
