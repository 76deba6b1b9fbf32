"""Folders that move, fill up or are shared, and databases that are cut short."""

import errno
import fcntl
import os
import resource
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing
from pathlib import PureWindowsPath

import pytest

import goexplore
from archive import folder
from archive.sqlite import uri_of
from goexplore import GoExploreError
from goexplore.comparison.worker import Runner
from goexplore.files import replacing
from tests.waiting import frames_in, wait_for

CHAIN = "goexplore/Chain-4-v0"
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"


def contents(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_a_job_follows_its_folder_and_leaves_another_in_its_place_alone(hasty, tmp_path):
    other = goexplore.train(CHAIN, out=tmp_path / "other", frames=1)
    before, place, moved = contents(other), tmp_path / "job", tmp_path / "moved"
    process = hasty("train", CHAIN, "--out", place)
    wait_for(lambda: frames_in(place) > 0)
    process.send_signal(signal.SIGUSR1)
    os.waitpid(process.pid, os.WUNTRACED)
    place.rename(moved)
    other.rename(place)
    process.send_signal(signal.SIGCONT)
    frames, policy = frames_in(moved), (moved / "policy.safetensors").read_bytes()
    wait_for(lambda: frames_in(moved) > frames and (moved / "policy.safetensors").read_bytes() != policy)
    process.terminate()
    assert f"goexplore resume {moved}" in process.communicate()[1]
    assert contents(place) == before
    assert frames_in(goexplore.resume(moved, frames=frames_in(moved) + 1)) > frames


def test_a_folder_that_was_removed_is_not_written_again(tmp_path):
    (tmp_path / "job").mkdir()
    with folder.hold(tmp_path / "job") as held:
        shutil.rmtree(tmp_path / "job")
        (tmp_path / "job").mkdir()
        with pytest.raises(GoExploreError, match="was removed"):
            held.path  # noqa: B018
    assert contents(tmp_path) == {}


def test_without_flock_a_live_writer_keeps_others_out_and_a_dead_one_does_not(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    monkeypatch.setattr(folder, "_HEARTBEAT_SECONDS", 0.1)
    with folder.hold(tmp_path), pytest.raises(GoExploreError, match="Another process"), folder.hold(tmp_path):
        pass
    (tmp_path / folder.HOST_NAME).write_text("node-17\n1.5\n")
    with folder.hold(tmp_path):
        assert not folder.is_written_elsewhere(tmp_path)


@pytest.mark.parametrize("missing", [1, 3000, 4096, 20_000])
@pytest.mark.parametrize("name", ["inspect", "resume"])
def test_a_truncated_database_is_refused(name, missing, run_copy, refusal):
    os.truncate(run_copy / "archive.db", (run_copy / "archive.db").stat().st_size - missing)
    assert "is damaged" in refusal(name, run_copy)


@pytest.fixture
def crashed(run_copy, tmp_path):
    """Its last commit is only in its log."""
    with closing(sqlite3.connect(run_copy / "archive.db")) as database:
        with database:
            database.execute("UPDATE t_job SET seconds = 4321")
        return shutil.copytree(run_copy, tmp_path / "crashed")


def test_a_job_of_another_host_is_read_without_touching_its_files(crashed):
    (crashed / folder.HOST_NAME).write_text("node-17\n1.5\n")
    before = contents(crashed)
    assert goexplore.inspect(crashed)["seconds"] == 4321
    assert contents(crashed) == before


@pytest.mark.parametrize("has_crashed", [False, True])
def test_a_job_is_read_on_a_full_disk_and_then_resumes(has_crashed, run_copy, crashed, spawn):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    job = crashed if has_crashed else run_copy
    assert spawn("query", job, "SELECT seconds FROM run", "--format", "csv", preexec_fn=no_room).communicate() == (
        "seconds\n4321\n",
        "",
    )
    assert frames_in(goexplore.resume(job, frames=frames_in(job) + 1, workers=0)) > 0


@pytest.mark.parametrize("files", [("",), ("", "-wal"), ("", "-wal", "-shm")])
def test_a_job_is_read_and_copied_where_nothing_may_be_written(files, run_copy, crashed, tmp_path, monkeypatch):
    job = crashed if len(files) > 1 else run_copy
    if "-shm" not in files:
        (job / "archive.db-shm").unlink(missing_ok=True)
    before = contents(job)
    monkeypatch.setattr(os, "access", lambda path, mode: not str(path).startswith(str(job)))  # root ignores permissions
    assert goexplore.inspect(goexplore.copy(job, tmp_path / "elsewhere"))["seconds"] == 4321
    assert contents(job) == before


@pytest.mark.parametrize("form", ["table", "csv", "json"])
def test_a_query_streams_its_rows_until_nobody_reads_them(form, first_key_run, spawn):
    process = spawn("query", first_key_run, ENDLESS.format("i"), "--format", form)
    assert "77" in process.stdout.read(2000)
    process.stdout.close()
    process.wait(timeout=60)
    assert process.stderr.read() == ""


def test_ctrl_c_ends_a_query_that_finds_no_row(run_copy, spawn):
    process = spawn("query", run_copy, ENDLESS.format("count(*)"))
    wait_for((run_copy / "archive.db-shm").exists)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(timeout=1)
    process.send_signal(signal.SIGINT)
    assert (process.communicate(timeout=60)[1], process.returncode) == ("Stopped.\n", 130)


def test_windows_paths_make_uris_without_a_host():
    assert uri_of(PureWindowsPath(r"\\server\share\my run\a.db")) == "file:////server/share/my%20run/a.db"
    assert uri_of(PureWindowsPath(r"C:\runs\a?.db")) == "file:///C:/runs/a%3F.db"


def test_on_windows_a_file_is_replaced_once_its_reader_has_gone(tmp_path, monkeypatch):
    refusals, replace = [PermissionError] * 2, os.replace

    def while_read(*paths):
        if refusals:
            raise refusals.pop()
        replace(*paths)

    with monkeypatch.context() as patched, replacing(tmp_path / "policy") as draft:
        draft.write_text("new")
        patched.setattr("goexplore.files.sys.platform", "win32")
        patched.setattr(os, "replace", while_read)
    assert ((tmp_path / "policy").read_text(), refusals) == ("new", [])


def test_a_comparison_stops_when_its_folder_is_renamed(tmp_path, monkeypatch):
    do = Runner.do

    def then_rename(self, job):
        outcome = do(self, job)
        (tmp_path / "all").rename(tmp_path / "moved")
        (tmp_path / "all").mkdir()
        return outcome

    monkeypatch.setattr(Runner, "do", then_rename)
    with pytest.raises(GoExploreError, match=r"is now .*moved"):
        goexplore.compare(environments=[CHAIN], methods=["go-explore"], frames=1, out=tmp_path / "all", workers=0)
    assert contents(tmp_path / "all") == {}
