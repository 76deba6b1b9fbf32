"""Draws the manual's curves from the benchmarks' results."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from benchmarks.harness import DATA, Bench, command

Points = list[dict[str, float]]


class Panel(NamedTuple):
    results: str  # a pattern under data/
    measure: str
    title: str


SEARCHES = [
    Panel("search/level1/*", "rooms", "Montezuma, domain cells: to the end of level 1"),
    Panel("search/level10/*", "best_score", "Montezuma, domain cells: to 150,000 points"),
    Panel("search/general/*", "best_score", "Montezuma, RAM cells: no code for the game"),
    Panel("search/pitfall/*", "best_score", "Pitfall, domain cells"),
]
POLICIES = [
    Panel("robustify/room/*", "success", "The first room, from RAM"),
    Panel("robustify/level1/*", "mean", "Level 1, from RAM"),
    Panel("robustify/whole/general*", "mean", "Level 1, from pixels, with no code for the game"),
    Panel("robustify/whole/domain.json", "mean", "Into level 3, from pixels: the last job"),
]


def search_points(result: dict[str, Any]) -> Points:
    return [dict(zip(result["curve_columns"], row, strict=True)) for row in result["curve"]]


def draw(panels: list[Panel], points_in: Callable[[dict[str, Any]], Points], out: Path, **style: Any) -> None:
    rows = len(panels) // 2
    figure = Figure(figsize=(10, 3 * rows), layout="constrained")
    for axes, (pattern, measure, title) in zip(figure.subplots(rows, 2).flat, panels, strict=True):
        for path in sorted(DATA.glob(pattern)):
            result = json.loads(path.read_text())
            millions, values = zip(*((each["frames"] / 1e6, each[measure]) for each in points_in(result)), strict=True)
            axes.plot(millions, values, marker="o", label=f"seed {result['settings']['seed']}", **style)
        axes.set(title=title, xlabel="millions of frames", ylabel=measure.replace("_", " "))
        axes.legend(frameon=False, loc="lower right", ncols=1 + len(axes.lines) // 6, fontsize="small")
    figure.savefig(out, dpi=90)


def draw_both(bench: Bench) -> None:
    draw(SEARCHES, search_points, bench.output("docs/images/curves.png"), drawstyle="steps-post", markevery=[-1])
    draw(POLICIES, lambda result: result["evaluations"], bench.output("docs/images/learning.png"), markersize=3)


main = command(__doc__, "", {"curves": draw_both})

if __name__ == "__main__":
    main()
