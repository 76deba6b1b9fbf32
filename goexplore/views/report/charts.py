"""Charts as inline SVG, which needs no script and stays sharp in print."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from markupsafe import Markup

from goexplore.units import format_count
from goexplore.views.report.page import render

_WIDTH, _HEIGHT, _WIDE_WIDTH = 420, 260, 860
_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 18, 10, 44  # margins
_TICKS = 5  # on an axis, roughly
_MOST_POINTS = 400  # of a series: about one for each pixel
_MOST_MARKED_POINTS = 12
_COLOURS = 8  # as many as page.css names. Further series are dashed.


class Series(NamedTuple):
    """A curve, with x ascending. `low` and `high`, if given, bound a band around it."""

    name: str
    x: Sequence[float]
    y: Sequence[float]
    low: Sequence[float] | None = None
    high: Sequence[float] | None = None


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
) -> Markup:
    """A figure of one or more curves. A series keeps the colour of its position, even if an earlier one is empty."""
    points = [_points(each) for each in series]
    x = _Axis((point[0] for each in points for point in each), _LEFT, _WIDTH - _RIGHT)
    y = _Axis((value for each in points for point in each for value in point[1:]), _HEIGHT - _BOTTOM, _TOP)

    def pixels(points: Sequence[tuple[float, ...]], column: int) -> list[tuple[float, float]]:
        return [(x(point[0]), y(point[column])) for point in points]

    curves = [
        {
            "name": each.name,
            "style": f"colour-{number % _COLOURS}" + (" dashed" if legend and number >= _COLOURS else ""),
            "line": pixels(drawn, 1),
            "is_marked": len(drawn) <= _MOST_MARKED_POINTS,
            "band": pixels(drawn, 2) + pixels(drawn[::-1], 3) if len(drawn[0]) > 2 else [],
        }
        for number, (each, drawn) in enumerate(zip(series, points, strict=True))
        if drawn
    ]
    return _figure(title, note, _WIDTH, (x, x_label), (y, y_label), curves=curves, legend=legend and len(series) > 1)


def bar_chart(
    title: str, heights: Mapping[int, float], x_label: str, y_label: str, *, end: int, note: str = ""
) -> Markup:
    """A wide figure with a bar at some of the whole numbers from 0 to `end`."""
    x = _Axis([end, *heights], _LEFT, _WIDE_WIDTH - _RIGHT)
    y = _Axis(heights.values(), _HEIGHT - _BOTTOM, _TOP)
    width = round(min(max(0.8 * (x(1) - x(0)), 1.5), 16), 1)
    bars = [
        {"x": x(at) - width / 2, "y": y(height), "width": width, "height": round(y(0) - y(height), 1)}
        | {"name": f"{x_label} {at:,}: {height:,} {y_label}"}
        for at, height in heights.items()
    ]
    return _figure(title, note, _WIDE_WIDTH, (x, x_label), (y, y_label), bars=bars)


def _figure(title: str, note: str, width: int, x: tuple[_Axis, str], y: tuple[_Axis, str], **marks: Any) -> Markup:
    return render(
        "chart.html",
        title=title,
        note=note,
        width=width,
        height=_HEIGHT,
        is_wide=width == _WIDE_WIDTH,
        plot={"left": _LEFT, "right": width - _RIGHT, "top": _TOP, "bottom": _HEIGHT - _BOTTOM},
        x={"ticks": x[0].ticks(), "label": x[1]},
        y={"ticks": y[0].ticks(), "label": y[1]},
        **{"curves": [], "bars": [], "legend": False} | marks,
    )


def _points(series: Series) -> list[tuple[float, ...]]:
    """(x, y), or (x, y, low, high). The first and the last are always kept."""
    band = [] if series.low is None or series.high is None else [series.low, series.high]
    points = [point for point in zip(series.x, series.y, *band, strict=True) if all(map(math.isfinite, point))]
    return points[: -1 : math.ceil(len(points) / _MOST_POINTS) or 1] + points[-1:]


def _label(tick: float) -> str:
    size = format_count(abs(tick)) if 1000 <= abs(tick) < 1e12 else f"{abs(tick):.3g}"
    return f"-{size}" if tick < 0 else size
