"""A Phase 2 job's stages: how their start points have moved, and where their episodes fail."""

from collections import defaultdict
from typing import NamedTuple

from markupsafe import Markup

from archive.reader import Reader
from goexplore.views.report.charts import Series, bar_chart, curve_chart


class Stage(NamedTuple):
    number: int
    demonstration: int
    first: int
    goal: int
    frames: list[int]  # of each save
    starts: list[int]
    success_rates: list[float | None]


def read_stages(reader: Reader) -> list[Stage]:
    saves = defaultdict(list)
    # Rows from later frames are of training that a crash undid.
    sql = "SELECT * FROM curriculum WHERE frames <= :frames ORDER BY stage, frames"
    for row in reader.rows(sql, frames=reader.job.counters["frames"]):
        saves[row["stage"], row["demonstration"], row["first"], row["goal"]].append(row)
    return [
        Stage(*stage, *([row[name] for row in rows] for name in ("frames", "start", "success_rate")))
        for stage, rows in saves.items()
    ]


def curriculum_charts(reader: Reader, stages: list[Stage]) -> list[Markup]:
    demonstrations, charts = reader.rows("SELECT id, length FROM demonstrations ORDER BY id"), []
    for each in demonstrations:
        which = f"demonstration {each['id']}" if len(demonstrations) > 1 else "the demonstration"
        series = [
            Series(f"stage {stage.number}", stage.frames, stage.starts, stage.starts, [stage.goal] * len(stage.starts))
            for stage in stages
            if stage.demonstration == each["id"]
        ]
        if series:
            note = "A line is one stage's start point, and its band reaches up to the stage's goal."
            title = "Start points moving back"
            charts.append(curve_chart(title, series, "frames", f"step of {which}", note=note, legend=False))
        failures = reader.rows("SELECT * FROM failures WHERE demonstration = :id ORDER BY step", id=each["id"])
        if heights := {row["step"]: row["episodes"] for row in failures}:
            note = (
                "Each failed training episode counts at the furthest step that it matched. "
                f"The tallest bar is at step {max(heights, key=heights.__getitem__):,}."
            )
            title = "Where episodes fail"
            charts.append(bar_chart(title, heights, f"step of {which}", "episodes", end=each["length"], note=note))
    return charts
