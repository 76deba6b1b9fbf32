"""A command replaces only an earlier output of its own kind, and only with a finished result."""

import json
import os
import shutil

import av
import numpy as np
import pytest

import goexplore
from goexplore.api import shorten

pytestmark = pytest.mark.usefixtures("workers_in_process")

CHAIN = "goexplore/Chain-4-v0"
WRITERS = [("export", "json"), ("shorten", "json"), ("replay", "mp4"), ("replay", "gif"), ("report", "html")]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return goexplore.run(CHAIN, out=tmp_path_factory.mktemp("outputs") / "run", frames=200, workers=0)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def write_anothers(path):
    """A sound file of that type."""
    if path.suffix == ".json":
        path.write_text(json.dumps({"env": CHAIN, "actions": [1], "score": 0}))
    elif path.suffix == ".html":
        path.write_text("<!DOCTYPE html><title>A goexplore report, written by me</title>")
    else:
        with av.open(str(path), "w") as container:
            stream = container.add_stream("gif" if path.suffix == ".gif" else "libx264", 15)
            stream.width, stream.height = 640, 448
            stream.pix_fmt = "rgb8" if path.suffix == ".gif" else "yuv420p"
            noise = np.random.default_rng(0).integers(0, 256, (448, 640, 3), np.uint8)
            container.mux([*stream.encode(av.VideoFrame.from_ndarray(noise)), *stream.encode()])


@pytest.mark.parametrize(("name", "suffix"), WRITERS)
def test_only_an_earlier_output_is_replaced(name, suffix, run, tmp_path, command, refusal):
    paths = {kind: tmp_path / f"{kind}.{suffix}" for kind in ("theirs", "binary", "link", "dangling", "pipe")}
    write_anothers(paths["theirs"])
    paths["binary"].write_bytes(b"\xff\0weights")
    paths["link"].symlink_to(paths["theirs"])
    paths["dangling"].symlink_to(tmp_path / "nothing")
    os.mkfifo(paths["pipe"])
    before = contents(tmp_path)
    for path in paths.values():
        assert "exists already" in refusal(name, tmp_path / "no run is opened first", "-o", path)
    assert contents(tmp_path) == before
    ours = tmp_path / f"ours.{suffix}"
    ours.touch()
    for _ in range(2):
        earlier = ours.stat().st_ino
        assert command(name, run, "-o", ours).exit_code == 0
        assert ours.stat().st_ino != earlier


@pytest.mark.parametrize("name", ["policy.safetensors", "archive.db-wal", "postgres.toml", "crash.json", "env.py"])
def test_no_demonstration_takes_the_place_of_a_jobs_file_or_a_source(name, run, tmp_path, refusal):
    goexplore.export(run, tmp_path / "crash.json")
    (tmp_path / "env.py").touch()
    before = contents(tmp_path)
    assert name in refusal("export", run, "-o", tmp_path / name)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("suffix", ["svg", "csv"])
def test_a_report_replaces_nobodys_chart(suffix, run, tmp_path, refusal):
    (tmp_path / "page_charts").mkdir()
    (tmp_path / f"page_charts/run-cells.{suffix}").write_text("drawn by hand")
    before = contents(tmp_path)
    assert "exists already" in refusal("report", run, "-o", tmp_path / "page.html")
    assert contents(tmp_path) == before


def test_a_comparison_and_a_report_keep_to_their_own_files(run, tmp_path, command, refusal):
    line = "compare", "--env", CHAIN, "--method", "go-explore", "--seeds", 1, "--frames", 50, "--workers", 0, "--out"
    for _ in range(2):
        assert command(*line, tmp_path / "all").exit_code == 0
    assert "exists already" in refusal("report", run, "-o", tmp_path / "all/report.html")
    (tmp_path / "all/table.csv").write_text("my,own\n")
    assert "exists already" in refusal(*line, tmp_path / "all")
    goexplore.export(run, tmp_path / "other/comparison.json")
    assert "something other" in refusal(*line, tmp_path / "other")


@pytest.mark.parametrize("has_earlier", [False, True])
def test_an_unfinished_shortening_leaves_the_earlier_result(has_earlier, run, tmp_path, monkeypatch):
    out = tmp_path / "short.json"
    if has_earlier:
        goexplore.export(run, out, cell=2)
    before = contents(tmp_path)

    def interrupted(*_):
        assert contents(tmp_path) == before  # so a kill loses nothing either
        raise KeyboardInterrupt

    monkeypatch.setattr(shorten, "_ever_shorter", interrupted)
    found = goexplore.shorten(run, out)
    assert found.name == ("short-2.json" if has_earlier else "short.json")
    assert contents(tmp_path) == before | {found: found.read_bytes()}


@pytest.mark.parametrize("kept", ["policy.safetensors", "robustify/latest.safetensors", "explorer", "tensorboard"])
@pytest.mark.parametrize(
    "line", [("run",), ("run", "--return", "policy"), ("run", "--robustify"), ("solve",), ("train",), ("robustify",)]
)
def test_no_job_starts_in_a_folder_whose_files_it_would_write(line, kept, run, tmp_path, refusal):
    (tmp_path / kept).parent.mkdir(exist_ok=True)
    (tmp_path / kept).write_text("weeks of work")
    before = contents(tmp_path)
    source = run if line == ("robustify",) else CHAIN
    assert kept in refusal(*line, source, "--frames", 1, "--out", tmp_path)
    assert contents(tmp_path) == before


def test_a_job_that_was_stopped_while_it_was_made_can_be_made_again(run, tmp_path):
    shutil.copy(run / "archive.db", tmp_path / "archive.db.draft")
    (tmp_path / "policy.safetensors").write_text("untrained")
    assert goexplore.inspect(goexplore.run(CHAIN, out=tmp_path, frames=1))["frames"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('explorer = ""', "The setting explorer cannot be"),
        ('cells = " "', "The setting cells cannot be"),
        ("a." * 100_000 + "a = 1", "more than 16 parts"),
        ("[" + "'a' . \"b\"." * 20_000 + "a]", "more than 16 parts"),
    ],
    ids=["explorer", "cells", "key", "table"],
)
def test_a_bad_config_is_refused_for_what_it_is(text, words, tmp_path, refusal):
    (tmp_path / "bad.toml").write_text(text)
    assert words in refusal("run", CHAIN, "--config", tmp_path / "bad.toml", "--out", tmp_path / "run")


@pytest.mark.parametrize("item", ["[],", "{},", "1.5,"])
def test_a_demonstration_of_countless_values_is_refused_before_it_is_parsed(item, tmp_path, refusal):
    (tmp_path / "huge.json").write_text(f'{{"env": "{CHAIN}", "score": 0, "actions": [{item * 7_000_000}0]}}')
    assert "past the limit" in refusal("verify", tmp_path / "huge.json")
