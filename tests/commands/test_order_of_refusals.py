"""A job that its settings, its code or its folder rule out is refused before a cluster or a server is contacted."""

from pathlib import Path

import pytest

import goexplore

CHAIN = "goexplore/Chain-4-v0"
VAULT = f"{Path(__file__).parents[2]}/examples/vault.py:make_env"
RAY = "--ray", "127.0.0.1:1"


@pytest.fixture(autouse=True)
def no_contact(monkeypatch):
    def contact(*_, **__):
        pytest.fail("It was contacted.")

    monkeypatch.setattr("goexplore.workers.cluster.connection.find_spec", contact)
    monkeypatch.setattr("goexplore.workers.cluster.connection._check_reachable", contact)
    monkeypatch.setattr("archive.postgres.database.choose_server", contact)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ([CHAIN, "--set", "rolout_steps=5"], "Unknown setting"),
        ([CHAIN, "--set", "agent.gamma=0.5"], "is for an explorer that learns"),
        (["missing.py:make_env"], "does not exist"),
    ],
)
def test_a_new_run_is_checked_first(arguments, reason, refusal, tmp_path):
    assert reason in refusal("run", *arguments, *RAY, "--db", "postgresql://127.0.0.1:1/jobs", "--out", tmp_path)


def test_a_stored_run_needs_trust_first(refusal, tmp_path):
    goexplore.run(VAULT, out=tmp_path, frames=1, workers=0)
    assert "add --trust" in refusal("resume", tmp_path, "--frames", 100, *RAY)


def test_a_comparison_checks_its_folder_first(refusal, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    line = "compare", "--env", CHAIN, "--method", "go-explore", "--frames", 1, "--out", tmp_path
    assert "something other than a comparison" in refusal(*line, *RAY)
