"""Charts as SVG, which needs no script and stays sharp in print. Each is also written as a file, with its numbers."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

from markupsafe import Markup

from goexplore.files import Output, head_of
from goexplore.units import format_count
from goexplore.views.report.page import render
from goexplore.views.tables import as_csv

Point = Sequence[float]  # This is x and y. In a curve with a band, the band's low and high follow.

_TICKS = 5  # An axis has about this many.
_MOST_POINTS = 400  # A curve is drawn with no more, which is about one for each pixel.
_SVG_OPENING = b'<svg xmlns="http://www.w3.org/2000/svg" class="plotted" '
_CSV_HEADER = re.compile(rb"(series,.*,low,high|step of .*,episodes)\r*\n")
_DRAWING = Output("chart", lambda path: head_of(path).lstrip().startswith(_SVG_OPENING))
_NUMBERS = Output("table of a chart", lambda path: bool(_CSV_HEADER.match(head_of(path))))


class Series(NamedTuple):
    """A curve, with x ascending."""

    name: str
    points: Sequence[Point]
    is_stepped: bool = False  # Each value holds until the next.

    def finite_points(self) -> list[Point]:
        return [point for point in self.points if all(map(math.isfinite, point))]

    def corners(self) -> list[Point]:
        """The points to draw, of which a long curve has fewer. The first and the last are always among them."""
        points = self.finite_points()
        if self.is_stepped:
            points[1:-1] = [point for before, point in pairwise(points[:-1]) if point[1:] != before[1:]]
        points[:-1] = points[: -1 : len(points) // _MOST_POINTS + 1]
        if self.is_stepped:
            points[1:] = chain(*(((point[0], *before[1:]), point) for before, point in pairwise(points)))
        return points


class ChartAxis:
    """It spans the values and zero, from one round number to another."""

    def __init__(self, values: Iterable[float]) -> None:
        spanned = [0, *values]
        rough_step = (max(spanned) - min(spanned) or 1) / _TICKS
        if all(value % 1 == 0 for value in spanned):
            rough_step = max(rough_step, 1)
        power = 10.0 ** math.floor(math.log10(rough_step))
        step = next(power * multiple for multiple in (1, 2, 5, 10) if power * multiple >= rough_step * (1 - 1e-9))
        first = math.floor(min(spanned) / step)
        last = max(math.ceil(max(spanned) / step), first + 1)
        self.ticks = [step * each for each in range(first, last + 1)]

    def share(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 1."""
        return (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])

    @staticmethod
    def label(tick: float) -> str:
        size = format_count(abs(tick)) if 1000 <= abs(tick) < 1e12 else f"{abs(tick):.3g}"
        return f"-{size}" if tick < 0 else size


@dataclass
class Chart:
    """It has either curves or bars. A series keeps the colour of its position, even if an earlier one is empty."""

    title: str
    x_label: str
    y_label: str
    series: Sequence[Series] = ()
    bars: Sequence[Point] = ()
    x_end: float = 0  # The axis reaches at least this far.
    goal: float | None = None
    has_legend: bool = False
    note: str = ""

    def __html__(self) -> Markup:
        return self.draw("chart.html")

    def draw(self, template: str) -> Markup:
        curves = [(each, each.corners()) for each in self.series]
        points = [*self.bars, *chain(*(corners for _, corners in curves)), (self.x_end, self.goal or 0)]
        x = ChartAxis(point[0] for point in points)
        y = ChartAxis(height for point in points for height in point[1:])
        return render(template, chart=self, curves=curves, x=x, y=y)

    def numbers(self) -> str:
        """All of them, as CSV."""
        if self.bars:
            return as_csv([self.x_label, self.y_label], self.bars)
        rows = ((each.name, *point, None, None)[:5] for each in self.series for point in each.finite_points())
        return as_csv(["series", self.x_label, self.y_label, "low", "high"], rows)


def place_charts(page: Path, sections: Iterable[tuple[str, Iterable[Chart]]]) -> dict[Path, Chart]:
    """The charts of each named section by their SVG files, in a folder beside the page. Another's file is refused."""
    folder = page.with_name(f"{page.stem}_charts")
    placed: dict[Path, Chart] = {}
    for section, charts in sections:
        for chart in charts:
            words = f"{section[-60:]} {chart.title}".lower().replace("'", "")
            name = "-".join(re.findall("[a-z0-9]+", words))
            while (path := folder / f"{name}.svg") in placed:
                name += "-again"
            _DRAWING.check(path)
            _NUMBERS.check(path.with_suffix(".csv"))
            placed[path] = chart
    return placed


def write_charts(placed: Mapping[Path, Chart]) -> None:
    for path, chart in placed.items():
        _DRAWING.write_text(path, chart.draw("chart.svg"))
        _NUMBERS.write_text(path.with_suffix(".csv"), chart.numbers())
