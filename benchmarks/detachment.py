"""How much of a maze's two arms each method covers in equal frames, and whether it keeps going back to both."""

import json
import os
import sys
from functools import cache
from io import FileIO
from itertools import groupby
from pathlib import Path

import click
import numpy as np

from benchmarks.compare import compared
from benchmarks.harness import DATA, Bench, Result, command
from goexplore.comparison.statistics import estimate
from goexplore.envs.tasks import Array, TwoArms
from goexplore.units import format_count
from goexplore.views.tables import write_table

RECORDED = DATA / "comparisons/detachment.json"
PICTURE = "docs/images/detachment.png"
ARM = max(TwoArms.depths.values())

_FOOTPRINTS = "footprints"  # in a job's folder: a signed byte for the depth after each step
_PERIODS = 24
_MOST_UNMERGED_STEPS = 16 * 80  # a batch of rollouts is still in flight when a run ends


class WatchedTwoArms(TwoArms):
    def _act(self, action: int) -> tuple[float, bool, bool]:
        outcome = super()._act(action)
        job = os.environ.get("GOEXPLORE_JOB")
        if job and Path(job, "archive.db").exists():  # before that come the start-up checks
            _footprints(job).write(self.depths[self.position].to_bytes(signed=True))
        return outcome


@cache
def _footprints(job: str) -> FileIO:
    return Path(job, _FOOTPRINTS).open("ab", buffering=0)


def measure(bench: Bench) -> Result:
    comparison = compared("detachment", bench, methods=bench.shrink((), to=("ppo", "go-explore")))
    budget = comparison["definitions"][0]["frames"]
    measured = {"frames": budget, "versions": comparison["versions"]}
    for job in comparison["jobs"]:
        if job["error"]:
            raise SystemExit("A job failed.")
        folder = bench.folder / job["folder"]
        depths = np.fromfile(folder / _FOOTPRINTS, np.int8)
        if not 0 <= len(depths) - job["frames"] <= _MOST_UNMERGED_STEPS * job["restores"]:
            raise SystemExit(f"Some steps were played twice. Delete {folder}, and run this again.")
        measured[f"{job['method']}/seed{job['seed']}"] = {"cells": job["cells"]} | _summary(depths[:budget])
    return measured


def _summary(depths: Array) -> Result:
    periods = np.array_split(depths.astype(int), _PERIODS)
    visits = np.bincount(np.concatenate(periods) + ARM, minlength=2 * ARM + 1)
    return {
        "west": [max(-int(each.min()), 0) for each in periods],  # the deepest tile of each period
        "east": [max(int(each.max()), 0) for each in periods],
        "visits": visits.tolist(),  # from the west's end to the east's
    }


def by_method(result: Result) -> dict[str, list[Result]]:
    methods: dict[str, list[Result]] = {}
    for key, seed in result.items():
        if "/seed" in key:
            methods.setdefault(key.rpartition("/")[0], []).append(seed)
    return methods


def tabulate(result: Result) -> None:
    period = result["frames"] // _PERIODS
    rows = []
    for method, seeds in by_method(result).items():
        reach = np.array([[seed["west"], seed["east"]] for seed in seeds])  # seed, arm, period
        ever = reach.max(2)
        early = reach[..., :2].max(2)
        lately = reach[..., -_PERIODS // 4 :].max(2)
        tiles = (early.sum(1), ever.sum(1), ever.min(1))
        rows.append(
            {"method": method}
            | {
                name: "{:.0f} [{:.0f}, {:.0f}]".format(*estimate(each))
                for name, each in zip((f"tiles by {2 * period:,}", "tiles in all", "lesser arm"), tiles, strict=True)
            }
            | {
                "at both ends": int((ever.min(1) == ARM).sum()),
                "gave up an arm": int(((lately < ever / 2) & (ever < ARM)).any(1).sum()),
                "longest absence": ", ".join(format_count(period * max(map(_absence, arms))) for arms in reach),
            }
        )
    write_table(list(rows[0]), [list(row.values()) for row in rows], sys.stdout)


def _absence(reach: Array) -> int:
    """The most periods in a row in which an unfinished arm is not entered to half of its known depth."""
    known = np.maximum.accumulate(reach)
    return max((len(list(run)) for is_away, run in groupby((reach < known / 2) & (known < ARM)) if is_away), default=0)


def draw(result: Result, out: Path) -> None:
    from matplotlib import colormaps  # slow to import, and every worker imports this file
    from matplotlib.colors import LogNorm
    from matplotlib.figure import Figure

    methods = by_method(result)
    maze = TwoArms()
    figure = Figure(figsize=(11, 1.75 * len(methods)), layout="constrained")
    grid = figure.subplots(len(methods), 2, width_ratios=(1, 1.7), sharex="col")
    colours = colormaps["viridis"].with_extremes(bad="white", under="#d9d9d9")
    thousands = np.linspace(0, result["frames"] / 1000, _PERIODS + 1)[1:]
    for (plan, course), (method, seeds) in zip(grid, methods.items(), strict=True):
        visits = np.full(maze.observation_space.shape or (), np.nan)
        for tile, depth in maze.depths.items():
            visits[tile] = seeds[0]["visits"][depth + ARM] or 0.5
        image = plan.imshow(visits, cmap=colours, norm=LogNorm(1, result["frames"] / 10))
        plan.set_axis_off()
        plan.set_title(method, fontsize=11)
        for number, seed in enumerate(seeds):
            style = (
                {"color": "#1d63c4", "linewidth": 2, "zorder": 3}
                if number == 0
                else {"color": "#a8a8a8", "linewidth": 1}
            )
            course.plot(thousands, seed["east"], thousands, np.negative(seed["west"]), **style)
        course.set_yticks([-ARM, 0, ARM], ["west end", "start", "east end"])
        course.set(xlim=(0, thousands[-1]), ylim=(-1.1 * ARM, 1.1 * ARM))
        course.grid(axis="y", linestyle=":")
    grid[0, 1].set_title(
        f"The deepest tile in each {result['frames'] // _PERIODS:,} frames; seed 0 in blue", fontsize=11
    )
    grid[-1, 1].set_xlabel("thousands of frames")
    figure.colorbar(image, ax=grid[:, 0], location="bottom", pad=0.01, shrink=0.7, label="visits, seed 0; grey: none")
    figure.savefig(out, dpi=90)


def show(bench: Bench, recorded: bool) -> Result | None:
    result = json.loads(RECORDED.read_text()) if recorded else measure(bench)
    tabulate(result)
    draw(result, bench.output(PICTURE))
    return None if recorded else result


main = command(
    __doc__,
    "comparisons",
    {"detachment": show},
    click.Option(["--recorded"], is_flag=True, help="Run nothing, and use the results in data/."),
    resumes=True,
)

if __name__ == "__main__":
    main()
