"""A run's best score as a result. Where steps only cost, the start's 0 beats every real score, and is none."""

from archive.reader import Reader

# Each save's `frames` and best score, as `value`, without the zeros from before the first episode finished.
SCORE_CURVE = """SELECT frames, best_score AS value FROM progress WHERE best_score != 0 OR (
    frames > (SELECT coalesce(max(frames), -1) FROM progress WHERE best_score < 0)
    AND (EXISTS (SELECT 1 FROM best WHERE name = 'finished')
        OR (SELECT coalesce(max(score), 0) FROM cells WHERE length > 0) >= 0))"""


def can_meet_a_goal(reader: Reader) -> bool:
    """As the search judges it: only with points, or with a finished episode."""
    return bool(reader.rows("SELECT 1 FROM best WHERE score > 0 OR name = 'finished'"))
