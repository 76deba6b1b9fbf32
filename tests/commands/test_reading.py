import csv
import io
import json

import gymnasium
import pytest

import goexplore


def test_inspect_has_the_promised_keys(first_key_run, command):
    summary = json.loads(command("inspect", first_key_run, "--json").stdout)
    [(cells,)] = goexplore.query(first_key_run, "SELECT count(*) FROM cells")[1]
    expected = {"env": "ALE/MontezumaRevenge-v5", "best_score": 100, "rooms": 1, "level": 1, "cells": cells}
    assert summary.items() >= expected.items()
    assert summary["fingerprint"] in command("inspect", first_key_run).stdout
    assert f"{summary['frames']:,}" in command("inspect", first_key_run).stdout


def test_inspect_shows_one_cell(first_key_run, command, refusal):
    cell = json.loads(command("inspect", first_key_run, "--cell", 1, "--json").stdout)
    assert (cell["length"], cell["room"], cell["features"]["keys"]) == (1, 1, 0)
    assert "room=1" in command("inspect", first_key_run, "--cell", 1).stdout
    assert "has no cell" in refusal("inspect", first_key_run, "--cell", 10**30)


def test_query_formats(first_key_run, command):
    def output(kind):
        return command(
            "query", first_key_run, "SELECT id, score, 'a,b' AS t FROM cells LIMIT 1", "--format", kind
        ).stdout

    assert output("table") == "id  score  t\n--  -----  ---\n 1      0  a,b\n"
    assert output("csv") == 'id,score,t\n1,0,"a,b"\n'
    assert json.loads(output("json")) == [{"id": 1, "score": 0, "t": "a,b"}]


def test_text_stays_text(first_key_run, command):
    sql = """SELECT '=1+1' AS "@x", '-2', -2, '[red]' || char(27)"""
    header, row = csv.reader(io.StringIO(command("query", first_key_run, sql, "--format", "csv").stdout))
    assert [header[0], *row[:3]] == ["'@x", "'=1+1", "'-2", "-2"]
    assert r"[red]\x1b" in command("query", first_key_run, sql).stdout


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM t_cells",
        "DROP VIEW cells",
        "CREATE TEMP TABLE x (y)",
        "PRAGMA query_only = OFF",
        "ATTACH '{folder}/new.db' AS new",
        "VACUUM INTO '{folder}/new.db'",
        "SELECT 1; DELETE FROM t_cells",
        "WITH x AS (SELECT 1) UPDATE t_cells SET score = 1",
    ],
)
def test_query_cannot_write(sql, run_copy, refusal):
    def files():
        return {path: path.read_bytes() for path in run_copy.iterdir()}

    before = files()
    assert "quer" in refusal("query", run_copy, sql.format(folder=run_copy)).lower()
    assert files() == before


def test_an_export_scores_the_same_in_stock_gymnasium(first_key_run, command, tmp_path):
    command("export", first_key_run, "-o", tmp_path / "démo 1.json")
    demonstration = json.loads((tmp_path / "démo 1.json").read_text())
    env = gymnasium.make(demonstration["env"], repeat_action_probability=0.0)
    env.reset(seed=0)
    assert sum(env.step(action)[1] for action in demonstration["actions"]) == demonstration["score"] == 100


@pytest.mark.parametrize(
    ("kind", "name"), [("envs", "pong"), ("cells", "domain"), ("selectors", "paper"), ("agents", "ppo")]
)
def test_list(kind, name, command):
    assert name in [each["name"] for each in json.loads(command("list", kind, "--json").stdout)]
    assert name in command("list", kind).stdout


@pytest.mark.parametrize(
    ("arguments", "spared"),
    [
        (["--help"], {"torch", "gymnasium", "sqlalchemy"}),
        (["inspect", "{run}"], {"torch", "gymnasium"}),
        (["run", "pong", "--frames", "1", "--set", "batch_size=1", "--workers", "1", "--out", "{new}"], {"torch"}),
    ],
)
def test_quick_commands_leave_slow_imports_alone(arguments, spared, first_key_run, spawn, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    process = spawn(*(each.format(run=first_key_run, new=tmp_path) for each in arguments))
    imported = {line.rpartition("|")[2].strip() for line in process.communicate()[1].splitlines()}
    assert process.returncode == 0
    assert "click" in imported
    assert not imported & spared
