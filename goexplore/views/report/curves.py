"""Charts against frames, with jobs of one kind overlaid, and the course of Phase 2's stages."""

from collections.abc import Iterator, Sequence

from archive.reader import SCORE_CURVE, Reader
from goexplore.views.history import EVALUATED_MEAN, TRAINING_MEAN, StageHistory, read_curve
from goexplore.views.report.charts import Chart, Series

# Each curve has a title, a unit, and a query that gives `frames` and `value`.
_EVALUATED_SUCCESS = "SELECT frames, 100 * success AS value FROM evaluations"
_CURVES = {
    "explore": [
        ("Best trajectory's score", "score", SCORE_CURVE),
        ("Cells", "cells in the archive", "SELECT frames, cells AS value FROM progress"),
        ("Rooms", "rooms reached", "SELECT frames, rooms AS value FROM progress"),
    ],
    "robustify": [
        ("Policy's score in evaluations", "mean score", EVALUATED_MEAN),
        ("Episodes that succeed in evaluations", "% of an evaluation", _EVALUATED_SUCCESS),
        (
            "Steps left to move back",
            "steps, over all stages",
            "SELECT frames, CAST(sum(start - first) AS bigint) AS value FROM curriculum GROUP BY frames",
        ),
    ],
    "solve": [
        ("Success on unseen seeds", "% of an evaluation", _EVALUATED_SUCCESS),
        ("Score on unseen seeds", "mean score", EVALUATED_MEAN),
        (
            "Success while training",
            "% of recent new seeds",
            "SELECT frames, 100 * value AS value FROM measures WHERE name = 'score/success'",
        ),
        ("Score while training", "mean of the last 100 episodes", TRAINING_MEAN),
        ("Cost of each search", "frames", "SELECT found_at AS frames, frames AS value FROM layouts"),
    ],
    "train": [("Score while training", "mean of the last 100 episodes", TRAINING_MEAN)],
}
_MEASURES = [
    (title, unit, f"SELECT frames, value FROM measures WHERE name = '{name}'")
    for title, unit, name in [
        ("Return of training episodes", "mean, without any bonus", "return/extrinsic"),
        ("Exploration bonus", "mean return", "return/intrinsic"),
        ("Noise in the weights", "mean |σ|", "sigma/all"),
        ("Policy loss", "PPO's clipped objective, negated", "losses/policy_loss"),
        ("Policy loss", "SAC's soft value, negated", "losses/actor_loss"),
        ("Value loss", "mean squared error", "losses/value_loss"),
        ("TD loss", "error against the bootstrapped target", "losses/td_loss"),
        ("Imitation loss", "as weighted", "losses/imitation_loss"),
        ("Action values", "mean", "losses/q_values"),
        ("Entropy", "nats", "losses/entropy"),
        ("KL divergence from the policy that acted", "nats", "losses/approx_kl"),
        ("Clip fraction", "share of samples", "losses/clipfrac"),
        ("Explained variance", "of the returns", "losses/explained_variance"),
        ("Gradient norm", "before clipping", "losses/grad_norm"),
    ]
]


def progress_charts(readers: Sequence[Reader]) -> Iterator[Chart]:
    """The jobs are of one kind. A chart on which none has a point is left out."""
    for title, unit, sql in _CURVES[readers[0].job.kind] + _MEASURES:
        series = [Series(str(each.directory), read_curve(each, sql), is_stepped=sql == SCORE_CURVE) for each in readers]
        if any(each.points for each in series):
            yield Chart(title, "frames", unit, series, has_legend=len(series) > 1)


def curriculum_charts(reader: Reader, stages: Sequence[StageHistory]) -> Iterator[Chart]:
    demonstrations = reader.query("SELECT id, length FROM demonstrations ORDER BY id")[1]
    for number, length in demonstrations:
        steps = f"step of shortened demonstration {number}"
        if len(demonstrations) == 1:
            steps = "step of the shortened demonstration"
        series = [
            Series(f"stage {saves[0].stage}", [(save.frames, save.start, save.start, save.goal) for save in saves])
            for saves in stages
            if saves[0].demonstration == number
        ]
        if series:
            note = "A line is one stage's start point, and its band reaches up to the stage's goal."
            yield Chart("Start points moving back", "frames", steps, series, note=note)
        _, failures = reader.query(f"SELECT step, episodes FROM failures WHERE demonstration = {number} ORDER BY 1")
        if failures:
            note = "Each failed training episode counts at the furthest step that it matched."
            yield Chart("Where episodes fail", steps, "episodes", bars=failures, x_end=length, note=note)
