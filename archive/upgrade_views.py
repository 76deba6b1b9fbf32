"""What the first two releases left out of a training's counters."""

from collections.abc import Sequence
from typing import Any


def evaluation_counters(stored: dict[str, Any], evaluations: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """They kept the policy of the latest evaluation with the highest mean, and preferred one that was not cut short."""
    cut_short = stored.get("short_evaluations", {})
    best = max(
        evaluations, key=lambda row: (str(row["frames"]) not in cut_short, row["mean"], row["frames"]), default={}
    )
    return {"best_evaluation": best.get("frames")} | stored
