"""What either kind of database must do."""

import json
from dataclasses import asdict

import pytest
from sqlalchemy import inspect, text

import goexplore
from archive import schema
from archive.database import holds_job, reach_server
from archive.memory import Archive, Counters
from archive.persistence import load_archive, save_archive
from archive.reader import open_reader
from archive.rows import put_rows
from archive.trajectories import Segment, State
from archive.writer import create_job, open_writer, update_job
from goexplore import GoExploreError

JOB = {"kind": "explore", "env": "toy", "settings": {"é": 1}, "limits": {}, "versions": {}, "counters": {}}
LARGE = 2**40


def add(archive, score=0.0, /, **features):
    number = LARGE + len(archive.cells)
    state = State(Segment(number, None, 0, b"\0\1\2"), 3, score, 0.0, b"\0\xffsnapshot")
    archive.offer_record("score", state)
    return archive.add_cell(str(number).encode(), json.dumps(features), archive.region("hall", 0.5), state)


def commit(writer, archive):
    writer.transact(lambda connection: save_archive(connection, archive))
    archive.mark_stored()


@pytest.fixture
def archive():
    archive = Archive()
    archive.counters = Counters(frames=LARGE)
    add(archive, 0.1 + 0.2, room=1, x=2.5)
    return archive


@pytest.fixture
def job(db, archive, tmp_path):
    with create_job(tmp_path / "job", reach_server(db), **JOB) as connection:
        save_archive(connection, archive)
    archive.mark_stored()
    return tmp_path / "job"


def test_the_migrations_make_the_tables_that_the_code_expects(job):
    with open_reader(job) as reader:
        found, dialect = inspect(reader.connection), reader.connection.dialect
        for table in schema.metadata.sorted_tables:
            made = [(c["name"], c["nullable"], c["type"].compile(dialect)) for c in found.get_columns(table.name)]
            assert made == [(column.name, column.nullable, column.type.compile(dialect)) for column in table.columns]
            assert found.get_pk_constraint(table.name)["constrained_columns"] == table.primary_key.columns.keys()


def test_what_is_saved_comes_back_exactly(job, archive):
    [cell] = archive.cells.values()
    with open_writer(job, print) as writer:
        archive.plan(cell, past_deaths=True)
        commit(writer, archive)
        loaded = writer.transact(load_archive)
    [again], [planned] = loaded.cells.values(), loaded.planned
    assert (again.state.score, again.state.snapshot, again.state.actions()) == (0.1 + 0.2, b"\0\xffsnapshot", b"\0\1\2")
    assert (again.chosen, again.found_at, planned.past_deaths) == (1, LARGE, True)
    assert loaded.counters == archive.counters


def test_the_views_give_plain_values(job):
    [row] = goexplore.query(job, "SELECT safe, room, x, level, (SELECT sum(length) FROM cells) FROM cells")[1]
    assert repr(row) == "(1, 1, 2.5, None, 3)"
    [(frames, settings)] = goexplore.query(job, "SELECT frames, settings FROM run")[1]
    assert (frames, json.loads(settings)) == (LARGE, {"é": 1})


def test_a_feature_gets_a_column_whatever_its_name_or_type(job, archive):
    odd = 'it\'s "100%" :a \\ ; --'
    with open_writer(job, print) as writer:
        add(archive, **{"room": "attic", "score": 7, odd: 4, "long" * 20: 1})
        commit(writer, archive)
    columns, [row] = goexplore.query(job, "SELECT * FROM cells WHERE room = 'attic' AND feature_score > 5")
    assert dict(zip(columns[-2:], row[-2:], strict=True)) == {"feature_score": 7, odd: 4}


def test_a_reader_keeps_its_commit_and_never_holds_up_the_writer(job, archive):
    with open_writer(job, print) as writer:
        with open_reader(job) as reader:
            before = reader.rows("SELECT * FROM cells")
            add(archive, doors=2)
            commit(writer, archive)
            assert reader.rows("SELECT * FROM cells") == before
            assert goexplore.query(job, "SELECT count(*) FROM cells")[1] == [(2,)]
        commit(writer, archive)
    assert goexplore.query(job, "SELECT max(doors) FROM cells")[1] == [(2,)]


def test_a_transaction_is_whole_or_absent(job, db, tmp_path):
    def fail(connection):
        update_job(connection, seconds=5)
        raise ZeroDivisionError

    with open_writer(job, print) as writer, pytest.raises(ZeroDivisionError):
        writer.transact(fail)
    assert goexplore.query(job, "SELECT seconds FROM run")[1] == [(0,)]
    with pytest.raises(ZeroDivisionError), create_job(tmp_path / "new", reach_server(db), **JOB) as connection:
        fail(connection)
    assert not holds_job(tmp_path / "new")


def test_a_job_has_one_writer_and_is_never_overwritten(job, db):
    with open_writer(job, print), pytest.raises(GoExploreError, match="Another process"), open_writer(job, print):
        pass
    for server in (None, reach_server(db)):
        with pytest.raises(GoExploreError, match="already holds a run"), create_job(job, server, **JOB):
            pass


def test_a_query_cannot_write(job, refusal):
    for sql in ("DELETE FROM t_cells", "DROP VIEW cells", "UPDATE t_cells SET score = 9", "CREATE TABLE t (a int)"):
        assert "read-only" in refusal("query", job, sql)
    for sql in (
        "SELECT 1; DELETE FROM t_cells",
        "SELECT 1; COMMIT; BEGIN READ WRITE; DELETE FROM t_cells; COMMIT",
        "WITH gone AS (DELETE FROM t_cells RETURNING id) SELECT * FROM gone",
        "SELECT * INTO other FROM t_cells",
    ):
        assert refusal("query", job, sql)
    assert "is empty" in refusal("query", job, " ; ")
    assert "regions" in refusal("query", job, "SELECT * FROM nowhere")
    assert goexplore.query(job, "SELECT count(*), '100% :a' FROM cells WHERE score < 1;")[1] == [(1, "100% :a")]


def test_a_newer_format_is_refused(job, refusal):
    with open_writer(job, print) as writer:
        writer.transact(lambda connection: connection.execute(text("UPDATE alembic_version SET version_num = '99'")))
    assert "format 99, from a newer goexplore" in refusal("inspect", job)


def test_a_copy_has_the_same_rows_and_files_and_overwrites_nothing(job, db, archive, tmp_path, refusal):
    with open_writer(job, print) as writer:
        add(archive, colour="red")
        commit(writer, archive)
    with create_job(job / "robustify", reach_server(db), **JOB | {"kind": "robustify"}):
        (job / "robustify/policy.safetensors").write_bytes(b"weights")
    in_sqlite = goexplore.copy(job, tmp_path / "in sqlite")
    back = goexplore.copy(in_sqlite, tmp_path / "back", db=db)
    for copy in (in_sqlite, back):
        for view in ("cells", "run", "regions", "best"):
            sql = f"SELECT * FROM {view} ORDER BY 1"
            assert goexplore.query(copy, sql) == goexplore.query(job, sql)
        assert goexplore.query(copy / "robustify", "SELECT kind FROM run")[1] == [("robustify",)]
        assert (copy / "robustify/policy.safetensors").read_bytes() == b"weights"
    assert (in_sqlite / "robustify/archive.db").exists()
    assert (back / "robustify/archive.db").exists() == (db is None)
    assert "exists already" in refusal("copy", job, "--out", back)
    assert "within the job" in refusal("copy", job, "--out", job / "inner")


def test_an_evaluation_needs_no_share_of_successes(job):
    row = {"frames": 5, "mean": -1.5, "success": None}
    with open_writer(job, print) as writer:
        writer.transact(lambda connection: put_rows(connection, schema.evaluations, [row]))
    assert goexplore.query(job, "SELECT * FROM evaluations")[1] == [(5, -1.5, None)]


@pytest.mark.parametrize("has_older_views", [False, True])
def test_no_view_has_a_score_once_a_replay_has_failed(job, archive, has_older_views):
    sql = "SELECT cells.score, best.score, progress, room FROM cells, best, regions"
    assert goexplore.query(job, sql)[1] == [(0.1 + 0.2, 0.1 + 0.2, 0.5, 1)]
    archive.counters.replays["score"] = 0.1 + 0.2, 3, False
    with open_writer(job, print) as writer:
        if has_older_views:
            writer.transact(lambda connection: update_job(connection, counters=asdict(archive.counters)))
        else:
            commit(writer, archive)
            assert writer.transact(lambda connection: connection.execute(text(sql)).all()) == [(None, None, None, 1)]
    assert goexplore.query(job, sql)[1] == [(None, None, None, 1)]
    with pytest.raises(GoExploreError, match="read-only"):
        goexplore.query(job, "DELETE FROM t_cells")
