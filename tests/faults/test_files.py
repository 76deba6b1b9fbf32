import sqlite3
from contextlib import closing

import pytest

import goexplore

pytestmark = pytest.mark.usefixtures("workers_in_process")


def tamper(directory, sql):
    with closing(sqlite3.connect(directory / "archive.db")) as database, database:
        database.execute(sql)


def test_run_never_overwrites_a_run(run_copy, refusal):
    before = (run_copy / "archive.db").read_bytes()
    assert "already holds a run" in refusal("run", "pong", "--out", run_copy, "--frames", 1)
    assert (run_copy / "archive.db").read_bytes() == before


def test_damaged_snapshots_are_rebuilt(run_copy, command):
    tamper(run_copy, "UPDATE t_cells SET snapshot = substr(snapshot, 1, 50) WHERE id % 2 = 0")
    tamper(run_copy, "UPDATE t_planned SET snapshot = x''")
    assert command("verify", run_copy).exit_code == 1
    frames = goexplore.inspect(run_copy)["frames"]
    assert "Rebuilt" in command("resume", run_copy, "--frames", frames + 1).stderr
    assert command("verify", run_copy).exit_code == 0


@pytest.mark.parametrize(
    ("sql", "finding"),
    [
        ("UPDATE t_cells SET score = 5 WHERE id = 3", "Cell 3: its actions score 0, not 5"),
        ("UPDATE t_cells SET key = x'00' WHERE id = 3", "Cell 3: its actions lead to another cell"),
        (
            "UPDATE t_cells SET snapshot = (SELECT snapshot FROM t_cells WHERE id = 1) WHERE id = 3",
            "not the state",
        ),
        ("UPDATE t_records SET score = 9000", "claims a score of 9000"),
    ],
)
def test_verify_fails_on_a_mismatch(sql, finding, run_copy, command):
    tamper(run_copy, sql)
    result = command("verify", run_copy)
    assert result.exit_code == 1
    assert finding in result.stdout


@pytest.mark.parametrize("name", ["inspect", "resume", "verify"])
def test_what_is_not_a_usable_archive_is_named(name, run_copy, tmp_path, refusal):
    assert "There is no run" in refusal(name, tmp_path)
    assert "is a file, not a run" in refusal(name, run_copy / "archive.db")
    for content in (b"", b"just some text, and no database at all" * 100):
        (tmp_path / "archive.db").write_bytes(content)
        assert "not a goexplore archive" in refusal(name, tmp_path)
    tamper(run_copy, "UPDATE alembic_version SET version_num = '99'")
    assert "format 99, from a newer goexplore" in refusal(name, run_copy)
