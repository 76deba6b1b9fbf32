"""Read-only access to a job, as it stood at one commit. It never blocks the writer."""

import hashlib
import json
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table, func, select, text

from archive import schema
from archive.credentials import conceal_stored
from archive.database import Database, check_format, locate
from archive.memory import best_record
from archive.trajectories import Action, Actions, as_actions, checksum
from archive.upgrade.jobs import job_counters, job_settings
from archive.upgrade.views import correct_views
from goexplore.errors import GoExploreError

_LARGEST_ID = 2**63 - 1


# Each save's `frames` and best score, as `value`, without the zeros from before the first episode finished.
SCORE_CURVE = """SELECT frames, best_score AS value FROM progress WHERE best_score != 0 OR (
    frames > (SELECT coalesce(max(frames), -1) FROM progress WHERE best_score < 0)
    AND (EXISTS (SELECT 1 FROM best WHERE name = 'finished')
        OR (SELECT coalesce(max(score), 0) FROM cells WHERE length > 0) >= 0))"""


class JobRecord(NamedTuple):
    kind: str  # "explore", "robustify", "solve" or "train"
    env: str
    created: str
    settings: dict[str, Any]
    limits: dict[str, Any]
    versions: dict[str, str]
    counters: dict[str, Any]
    seconds: float

    @property
    def returns_by_policy(self) -> bool:
        return self.counters.get("restoring") == "policy"


class Trajectory(NamedTuple):
    actions: Actions
    score: float


def read_job(connection: Connection) -> JobRecord:
    """Whatever release stored it, it has the present form, and its environment's secret arguments are placeholders."""
    job = read_job_as_stored(connection)
    settings = job_settings(conceal_stored(job.settings))
    counters = job_counters(conceal_stored(job.counters))
    return job._replace(settings=settings, counters=counters)


def read_job_as_stored(connection: Connection) -> JobRecord:
    return JobRecord(*connection.execute(select(*(schema.job.c[name] for name in JobRecord._fields))).one())


class Reader:
    def __init__(self, directory: Path, database: Database, connection: Connection) -> None:
        self.directory = directory
        self.database = database
        self.connection = connection
        self.job = read_job(connection)

    def require_archive(self) -> None:
        if self.job.kind != "explore":
            raise GoExploreError(
                f"{self.directory} holds a policy's training, which has no cells. "
                "Give the Phase 1 run, or use `evaluate` or `replay --policy`."
            )

    def require_trajectories(self) -> None:
        self.require_archive()
        if self.job.returns_by_policy:
            raise GoExploreError(
                f"{self.directory} returns by policy, so it keeps each cell's route, and no actions that would replay. "
                "`evaluate` and `replay --policy` follow the route to its best reliable cell."
            )

    def rows(self, sql: str, **parameters: Any) -> list[dict[str, Any]]:
        return [dict(row) for row in self.connection.execute(text(sql), parameters).mappings()]

    def cell(self, cell_id: int) -> dict[str, Any]:
        """One row of the `cells` view."""
        self.require_archive()
        found = abs(cell_id) <= _LARGEST_ID and self.rows("SELECT * FROM cells WHERE id = :id", id=cell_id)
        if not found:
            raise GoExploreError(
                f'{self.directory} has no cell {cell_id}. Query "SELECT id FROM cells" to see those it has.'
            )
        [cell] = found
        if self.job.returns_by_policy:
            [returns] = self.rows("SELECT reached AS times_reached, rate FROM t_cells WHERE id = :id", id=cell_id)
            cell |= returns
        return cell | {"safe": bool(cell["safe"]), "features": json.loads(cell["features"] or "{}")}

    def cell_trajectory(self, cell_id: int) -> Trajectory:
        self.require_trajectories()
        self.cell(cell_id)
        return self._trajectory(schema.cells, schema.cells.c.id == cell_id)

    def records(self) -> dict[str, dict[str, Any]]:
        """The rows of the `best` view by name, with the scores that the search claims, whether or not they replay."""
        return {row["name"]: row for row in self.rows("SELECT name, score, length FROM t_records")}

    def best_record(self) -> dict[str, Any]:
        records = self.records()
        return records[best_record({name: record["score"] for name, record in records.items()})]

    def best_trajectory(self, best: str = "auto") -> Trajectory:
        self.require_trajectories()
        scores = {name: record["score"] for name, record in self.records().items()}
        if best not in ("auto", "score", "finished", *scores):
            raise GoExploreError(f"best must be auto, score or finished, not {best!r}.")
        name = best_record(scores, best)
        if name not in scores:
            raise GoExploreError(f"No episode in {self.directory} has finished yet. Use --best score.")
        return self._trajectory(schema.records, schema.records.c.name == name)

    def foremost_trajectory(self) -> Trajectory:
        """The way to the run's goal on a feature, or else the best. With no score at all, that which got furthest."""
        self.require_archive()
        if self.rows("SELECT 1 FROM best WHERE name = 'goal'"):
            return self.best_trajectory("goal")
        furthest = not self.rows("SELECT 1 FROM t_records WHERE score > 0") and self.rows(
            """SELECT cells.id FROM t_cells AS cells JOIN t_regions ON t_regions.id = region_id
            WHERE score >= 0 AND length > (SELECT min(length) FROM t_cells)
            ORDER BY progress DESC, length DESC, cells.id LIMIT 1"""
        )
        return self.cell_trajectory(furthest[0]["id"]) if furthest else self.best_trajectory()

    def top_cells(self, count: int) -> list[int]:
        self.require_archive()
        cells = schema.cells.c
        ranked = select(cells.id).order_by(cells.score.desc(), cells.length, cells.id)
        return list(self.connection.scalars(ranked.limit(min(count, _LARGEST_ID))))

    def cell_count(self) -> int:
        return self.connection.execute(select(func.count()).select_from(schema.cells)).scalar_one()

    def fingerprint(self) -> str:
        """A hash of every cell's key, score, length and actions, whatever its id or its cuts into segments."""
        cells = schema.cells.c
        prefixes: dict[int, tuple[int, int, Actions]] = {}  # the CRC before a segment, its start, its actions

        def checksum_to(segment_id: int, length: int) -> int:
            if segment_id not in prefixes:
                raise self._damaged()
            before, start, actions = prefixes[segment_id]
            return checksum(actions[: length - start], before)

        for segment_id, parent_id, start, actions in self.connection.execute(select(schema.segments).order_by("id")):
            prefixes[segment_id] = (0 if parent_id is None else checksum_to(parent_id, start), start, actions)
        rows = self.connection.execute(select(cells.key, cells.score, cells.length, cells.segment_id))
        entries = sorted(
            key + struct.pack("<dqI", score, length, checksum_to(segment_id, length))
            for key, score, length, segment_id in rows
        )
        return hashlib.sha256(b"".join(entries)).hexdigest()[:32]

    def query(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        with self.database.query(self.connection, sql) as (columns, rows):
            return columns, list(rows)

    def _trajectory(self, table: Table, which: Any) -> Trajectory:
        state = self.connection.execute(select(*table.c["segment_id", "length", "score"]).where(which)).one()
        ancestry = text(
            """WITH RECURSIVE chain AS (
                SELECT * FROM t_segments WHERE id = :id
                UNION SELECT s.* FROM t_segments s JOIN chain ON s.id = chain.parent_id)
            SELECT start, actions FROM chain ORDER BY id"""
        )
        chain = self.connection.execute(ancestry.columns(actions=schema.StoredActions), {"id": state.segment_id}).all()
        actions: list[Action] = []
        for segment in chain:
            actions[segment.start :] = segment.actions
        if len(actions) < state.length or not chain or chain[0].start:
            raise self._damaged()
        return Trajectory(as_actions(actions[: state.length]), state.score)

    def _damaged(self) -> GoExploreError:
        return GoExploreError(f"The archive in {self.directory} is damaged: part of a trajectory is missing.")


@contextmanager
def open_reader(directory: Path) -> Iterator[Reader]:
    database = locate(directory)
    with database.reading() as connection:
        check_format(connection, database)
        reader = Reader(directory, database, connection)
        correct_views(connection, reader.job.counters)
        connection.exec_driver_sql(database.forbid_writing)
        yield reader


def can_meet_a_goal(reader: Reader) -> bool:
    """As the search judges it: only with points, or with a finished episode."""
    return bool(reader.rows("SELECT 1 FROM best WHERE score > 0 OR name = 'finished'"))
