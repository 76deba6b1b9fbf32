"""What jobs have recorded against frames, with jobs of one kind overlaid, and Phase 2's stages."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from archive.reader import SCORE_CURVE, Reader
from goexplore.views.report.charts import Chart, Series, bar_chart, curve_chart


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
            "Episodes that succeed in evaluations",
            "% of an evaluation",
            "SELECT frames, 100 * success AS value FROM evaluations",
        ),
        _Curve(
            "Steps left to move back",
            "steps, over all stages",
            "SELECT frames, sum(start - first) AS value FROM curriculum GROUP BY frames",
        ),
    ),
    "solve": (
        _Curve(
            "Success on unseen seeds", "% of an evaluation", "SELECT frames, 100 * success AS value FROM evaluations"
        ),
        _Curve("Score on unseen seeds", "mean score", "SELECT frames, mean AS value FROM evaluations"),
        _Curve(
            "Success while training",
            "% of recent new seeds",
            "SELECT frames, 100 * value AS value FROM measures WHERE name = 'score/success'",
        ),
        _Curve("Cost of each search", "frames", "SELECT found_at AS frames, frames AS value FROM layouts"),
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
    "losses/policy_loss": ("Policy loss", "PPO's clipped objective, negated"),
    "losses/actor_loss": ("Policy loss", "SAC's soft value, negated"),
    "losses/value_loss": ("Value loss", "mean squared error"),
    "losses/td_loss": ("TD loss", "error against the bootstrapped target"),
    "losses/imitation_loss": ("Imitation loss", "as weighted"),
    "losses/q_values": ("Action values", "mean"),
    "losses/entropy": ("Entropy", "nats"),
    "losses/approx_kl": ("KL divergence from the policy that acted", "nats"),
    "losses/clipfrac": ("Clip fraction", "share of samples"),
    "losses/explained_variance": ("Explained variance", "of the returns"),
    "losses/grad_norm": ("Gradient norm", "before clipping"),
}


def progress_charts(readers: Mapping[str, Reader]) -> list[Chart]:
    """The jobs, by name, are of one kind. A chart on which none has a point is left out."""
    kind = next(iter(readers.values())).job.kind
    measures = [
        _Curve(title, unit, f"SELECT frames, value FROM measures WHERE name = '{name}'")
        for name, (title, unit) in _MEASURES.items()
    ]
    charts = []
    for title, unit, sql in (*_CURVES[kind], *measures):
        series = [
            _series(name, reader.rows(f"{sql} ORDER BY frames"), sql == SCORE_CURVE) for name, reader in readers.items()
        ]
        if any(each.x for each in series):
            charts.append(curve_chart(title, series, "frames", unit, legend=len(series) > 1))
    return charts


def _series(name: str, rows: Sequence[Mapping[str, Any]], is_stepped: bool) -> Series:
    known = [row for row in rows if row["value"] is not None]
    return Series(name, [row["frames"] for row in known], [row["value"] for row in known], is_stepped=is_stepped)


class StageHistory(NamedTuple):
    number: int
    demonstration: int
    first: int
    goal: int
    frames: list[int]  # of each save
    starts: list[int]
    success_rates: list[float | None]


def read_stages(reader: Reader) -> list[StageHistory]:
    saves = defaultdict(list)
    # Rows from later frames are of training that a crash undid.
    sql = "SELECT * FROM curriculum WHERE frames <= :frames ORDER BY stage, frames"
    for row in reader.rows(sql, frames=reader.job.counters["frames"]):
        saves[row["stage"], row["demonstration"], row["first"], row["goal"]].append(row)
    return [
        StageHistory(*stage, *([row[name] for row in rows] for name in ("frames", "start", "success_rate")))
        for stage, rows in saves.items()
    ]


def curriculum_charts(reader: Reader, stages: list[StageHistory]) -> list[Chart]:
    demonstrations, charts = reader.rows("SELECT id, length FROM demonstrations ORDER BY id"), []
    for each in demonstrations:
        which = f"shortened demonstration {each['id']}" if len(demonstrations) > 1 else "the shortened demonstration"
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
            note = "Each failed training episode counts at the furthest step that it matched."
            title = "Where episodes fail"
            charts.append(bar_chart(title, heights, f"step of {which}", "episodes", end=each["length"], note=note))
    return charts
