"""Whole jobs on PostgreSQL, and what goes wrong with a server."""

import json
import re
import shutil
import signal
import threading
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import text

import goexplore
from archive.postgres.address import Address, pointer_text, read_pointer
from archive.writer import open_writer, update_job
from goexplore import GoExploreError
from tests.cluster.postgres_server import PASSWORD
from tests.cluster.runs import FRAMES, WALK, outcome, read_until
from tests.released.conftest import unpack_format_2
from tests.waiting import frames_in, wait_for

QUERIES = re.findall(r"```sql\n(.*?)```", (Path(__file__).parents[2] / "docs/guide/queries.md").read_text(), re.DOTALL)


@pytest.fixture
def job(calm, db, tmp_path):
    return goexplore.copy(calm, tmp_path / "job", db=db)


def add_a_second(connection):
    connection.execute(text("UPDATE t_job SET seconds = seconds + 1"))


def seconds_in(job):
    return goexplore.query(job, "SELECT seconds FROM run")[1][0][0]


def cut_off(connection):
    connection.connection.driver_connection.execute("SELECT pg_terminate_backend(pg_backend_pid())")


def test_every_command_works_and_none_keeps_the_password(db, command, tmp_path):
    run, said = tmp_path / "run", ""
    for arguments in (
        ("run", "montezuma_revenge", "--db", db, "--out", run, "--frames", "3k", "--workers", 1),
        ("resume", run, "--frames", "6k", "--workers", 1),
        ("inspect", run, "--json"),
        ("inspect", run, "--cell", 2),
        ("query", run, "SELECT now(), features::json, ARRAY[room] FROM cells", "--format", "json"),
        ("verify", run),
        ("export", run, "--cell", 2, "-o", tmp_path / "demonstration.json"),
        ("replay", run, "--cell", 2, "-o", tmp_path / "cell.gif"),
        ("report", run, "-o", tmp_path / "report.html"),
        ("copy", run, "--out", tmp_path / "copy"),
    ):
        result = command(*arguments)
        assert result.exit_code == 0, result.output
        said += result.output
    assert outcome(tmp_path / "copy") == outcome(run)
    assert not (run / "archive.db").exists()
    for sql in (each for each in QUERIES if "curriculum" not in each):
        assert goexplore.query(run, sql) == goexplore.query(tmp_path / "copy", sql)
    assert PASSWORD not in said
    assert [path for path in tmp_path.rglob("*") if path.is_file() and PASSWORD.encode() in path.read_bytes()] == []


def test_training_is_kept_on_the_server_too(db, tmp_path):
    common = {"db": db, "workers": 1, "device": "cpu"}
    run = goexplore.run("FrozenLake-v1", out=tmp_path / "run", until="score=1", robustify_frames=1, **common)
    alone = goexplore.train(WALK, out=tmp_path / "alone", frames=1, **common)
    assert list(tmp_path.rglob("archive.db")) == []
    assert goexplore.inspect(run)["robustify"]["stages"]
    for job in (run / "robustify", alone):
        copy = goexplore.copy(job, tmp_path / f"copy of {job.name}")
        here, there = (goexplore.inspect(each) | {"directory": "", "database": ""} for each in (job, copy))
        assert json.dumps(here) == json.dumps(there)
        assert frames_in(goexplore.resume(job, frames=here["frames"] + 1, workers=1)) > here["frames"]
    assert goexplore.report(run, alone, out=tmp_path / "report.html").stat().st_size


def test_a_restarted_server_and_a_killed_coordinator_change_nothing(postgres, calm, spawn, tmp_path, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    process = spawn("run", WALK, "--db", postgres.url, "--out", tmp_path / "run", "--workers", 1)
    wait_for(lambda: frames_in(tmp_path / "run") > 0)
    process.send_signal(signal.SIGSTOP)
    committed = frames_in(tmp_path / "run")
    postgres.crash()
    try:
        process.send_signal(signal.SIGCONT)
        said = read_until(process, "Waiting for it")
    finally:
        postgres.start()
    assert frames_in(tmp_path / "run") >= committed
    said += read_until(process, "Connected again")
    wait_for(lambda: frames_in(tmp_path / "run") > committed)
    process.kill()
    process.wait()
    assert PASSWORD not in said
    frames = max(FRAMES, frames_in(tmp_path / "run")) + 500
    goexplore.resume(tmp_path / "run", frames=frames, workers=1)
    undisturbed = goexplore.resume(goexplore.copy(calm, tmp_path / "calm"), frames=frames, workers=1)
    assert outcome(tmp_path / "run") == outcome(undisturbed)


@pytest.mark.parametrize("has_arrived", [False, True])
def test_a_commit_whose_answer_is_lost_counts_once(has_arrived, job, monkeypatch):
    before, said = seconds_in(job), []

    def break_at_commit(connection):
        def commit(driver):
            monkeypatch.undo()
            if has_arrived:
                driver.commit()
            cut_off(connection)

        if not said:
            monkeypatch.setattr(connection.dialect, "do_commit", commit)
        add_a_second(connection)

    with open_writer(job, said.append) as writer:
        writer.transact(break_at_commit)
    assert said[-1] == "Connected again."
    assert seconds_in(job) == before + 1


def test_the_lock_is_the_servers_and_a_writer_that_lost_it_gives_way(job, tmp_path, refusal):
    elsewhere, before = shutil.copytree(job, tmp_path / "on another machine"), seconds_in(job)

    def take_over(message):
        with open_writer(elsewhere, print) as other:
            other.transact(add_a_second)

    def end_backend(connection):
        connection.execute(text("SELECT pg_terminate_backend(pg_backend_pid())"))

    with open_writer(job, take_over) as writer:
        assert "Another process is writing to schema" in refusal("resume", elsewhere)
        with pytest.raises(GoExploreError, match="another process wrote to it"):
            writer.transact(end_backend)
    assert seconds_in(job) == before + 1


def test_a_writer_waits_while_the_server_is_read_only(job, postgres):
    before, said = seconds_in(job), []

    def allow_writing(is_allowed):
        with psycopg.connect(postgres.url, autocommit=True, options="-c default_transaction_read_only=off") as owner:
            owner.execute(f"ALTER DATABASE runs SET default_transaction_read_only = {not is_allowed}")

    with open_writer(job, said.append) as writer:
        allow_writing(False)
        postgres.crash()
        postgres.start()
        promotion = threading.Timer(3, allow_writing, [True])
        promotion.start()
        try:
            writer.transact(add_a_second)
        finally:
            promotion.join()
    assert (len(said), seconds_in(job)) == (2, before + 1)


def test_a_writer_does_not_wait_for_ever(job, postgres, monkeypatch):
    monkeypatch.setattr("archive.postgres.database._PATIENCE_SECONDS", 1)
    with open_writer(job, print) as writer:
        postgres.crash()
        try:
            with pytest.raises(GoExploreError, match="out of reach"):
                writer.transact(add_a_second)
        finally:
            postgres.start()


def test_a_url_that_fails_is_explained_without_its_password(postgres, refusal, tmp_path):
    place = f"127.0.0.1:{postgres.port}"
    for url, words in {
        f"postgresql://explorer:sesame@{place}/runs": "password authentication failed",
        f"postgresql://explorer:{PASSWORD}@{place}/nothing": "does not exist",
        f"postgresql://explorer:{PASSWORD}@{place}/postgres": "GRANT CREATE",
        "postgresql://explorer:sesame@127.0.0.1:1/runs": "refused",
        f"postgresql://explorer:open@sesame@{place}/runs": "Percent-encode",
        f"postgresql://explorer:open/sesame@{place}/runs": "Percent-encode",
        f"postgresql://explorer:sesame%zz@{place}/runs": "Percent-encode",
        f"postgresql://{place}/runs?password=sesame&passfile=other": "cannot set 'passfile'",
        f"mysql://explorer:sesame@{place}/runs": "takes a URL",
    }.items():
        message = refusal("run", WALK, "--frames", 1, "--out", tmp_path / "run", "--db", url)
        assert words in message
        assert "sesame" not in message
    assert "sesame" not in refusal("copy", tmp_path, "--out", postgres.url)
    assert list(tmp_path.iterdir()) == []


def test_a_folder_that_points_nowhere_says_so(job, db, refusal):
    with psycopg.connect(db) as connection:
        connection.execute(f"DROP SCHEMA {read_pointer(job)[1]} CASCADE")
    assert "is gone" in refusal("inspect", job)
    for content, words in (("schema = ", "not valid TOML"), ('schema = "a, public"', "must name a schema")):
        (job / "postgres.toml").write_text(content)
        assert words in refusal("resume", job)


def test_what_the_first_release_kept_on_a_server_opens_whole_and_resumes(db, tmp_path):
    released = Path(__file__).parents[1] / "released/format_1"
    with psycopg.connect(db) as connection:
        connection.execute((released / "postgres.sql").read_bytes())
    run = shutil.copytree(released / "chain", tmp_path / "chain", ignore=shutil.ignore_patterns("archive.db"))
    views = json.loads((released / "views.json").read_text())
    for job, schema in {"chain": "released_run", "chain/robustify": "released_training"}.items():
        (tmp_path / job / "postgres.toml").write_text(pointer_text(Address.of_url(db), schema))
        for sql, rows in views[job].items():
            assert list(map(list, goexplore.query(tmp_path / job, sql)[1])) == rows, sql
    assert goexplore.verify(run)["mismatches"] == []
    frames = frames_in(run / "robustify")
    assert frames_in(goexplore.resume(run, frames=frames + 1, workers=1, device="cpu") / "robustify") > frames


def test_what_the_second_release_kept_on_a_server_opens_whole_and_resumes(db, tmp_path):
    released = unpack_format_2(tmp_path)
    with psycopg.connect(db) as connection:
        connection.execute((released / "postgres.sql").read_bytes())
    views = json.loads((released / "views.json").read_text())
    for name in ("returning", "solved", "state"):
        job = released / name
        (job / "archive.db").unlink()
        (job / "postgres.toml").write_text(pointer_text(Address.of_url(db), f"released_{name}"))
        for sql, rows in views[name].items():
            assert list(map(list, goexplore.query(job, sql)[1])) == rows, sql
        frames = frames_in(job)
        assert frames_in(goexplore.resume(job, frames=frames + 1, workers=0)) > frames


def test_a_server_that_only_a_folder_names_is_trusted_once(job, postgres, tmp_path, monkeypatch):
    def is_refused_to(user):
        monkeypatch.setenv("GOEXPLORE_HOME", str(tmp_path / user))
        try:
            return not goexplore.inspect(job)
        except GoExploreError as error:
            return "--trust" in str(error)

    assert is_refused_to("friend")
    goexplore.inspect(job, trust=True)
    assert not is_refused_to("friend")
    assert is_refused_to("colleague")
    (tmp_path / "pgpass").write_text(f"127.0.0.1:{postgres.port}:*:*:{PASSWORD}\n")
    monkeypatch.setenv("PGPASSFILE", str(tmp_path / "pgpass"))
    assert not is_refused_to("colleague")


def test_the_run_view_shows_no_secret_that_was_stored_in_clear(job):
    with open_writer(job, print) as writer:
        settings = {"env": {"api_key": "hunter2", "name": "100% :it's"}}
        writer.transact(lambda connection: update_job(connection, settings=settings))
    [(shown,)] = goexplore.query(job, "SELECT settings FROM run")[1]
    assert ("hunter2" in shown, json.loads(shown)["env"]["name"]) == (False, "100% :it's")
