"""What a job has recorded against frames."""

from itertools import groupby
from typing import Any

from sqlalchemy import Row, text

from archive.reader import Reader

StageHistory = list[Row[Any]]  # These are one stage's rows of the `curriculum` view, with one for each save.

# A curve is a query that gives `frames` and `value`.
EVALUATED_MEAN = "SELECT frames, mean AS value FROM evaluations"
TRAINING_MEAN = "SELECT frames, value FROM measures WHERE name = 'score/mean'"


def read_curve(reader: Reader, sql: str) -> list[tuple[Any, ...]]:
    """Its points, as (frames, value)."""
    return reader.query(f"SELECT frames, value FROM ({sql}) AS curve WHERE value IS NOT NULL ORDER BY frames")[1]


def read_stages(reader: Reader) -> list[StageHistory]:
    # Rows from later frames are of training that a crash undid.
    sql = text("SELECT * FROM curriculum WHERE frames <= :frames ORDER BY stage, frames")
    saves = reader.connection.execute(sql, {"frames": reader.job.counters["frames"]})
    return [list(history) for _, history in groupby(saves, lambda save: save.stage)]
