"""What a summary and a report both say about the policy of a Phase 2 or a `solve`, whichever release stored it."""

from typing import Any

from archive.reader import JobRecord, Reader
from goexplore.policies.success import SuccessRule


def success_rule(job: JobRecord) -> str | None:
    """This completes "An episode succeeds if it". Outside Atari, what older releases called a success was a guess."""
    policy = job.counters["policy"]
    rule = SuccessRule(**policy.get("success", {}))
    if not (rule.source or policy.get("gym_eval_config")):  # an Atari job of an older release
        rule = SuccessRule(demonstrated=policy.get("target"))
    return rule.describe()


def best_evaluation(reader: Reader) -> dict[str, Any] | None:
    """The row of the `evaluations` view whose policy is in policy.safetensors."""
    counters = reader.job.counters
    rows = reader.rows("SELECT * FROM evaluations")
    if "best_evaluation" in counters:
        return next((row for row in rows if row["frames"] == counters["best_evaluation"]), None)
    cut_short = counters.get("short_evaluations", {})
    return max(rows, key=lambda row: (str(row["frames"]) not in cut_short, row["mean"], row["frames"]), default=None)
