import shlex

import pytest

from tests.corridors import CORRIDOR

pytestmark = pytest.mark.usefixtures("workers_in_process")


def train(command, folder, length):
    words = "--set", f"env.length={length}", "--frames", "22k", "--workers", 0, "--out", folder
    return command("train", CORRIDOR, *words).stderr


def test_training_that_meets_no_reward_is_told_to_search(command, tmp_path):
    said = train(command, tmp_path / "stuck", length=30)
    assert "never meet a reward" in " ".join(said.split())
    _, name, *words = shlex.split(next(line for line in said.splitlines() if line.startswith("    goexplore")))
    assert name == "solve"
    assert "env.length=30" in words
    assert command(name, *words, "--frames", 1, "--workers", 0, "--out", tmp_path / "next").exit_code == 0


def test_training_that_learns_is_left_alone(command, tmp_path):
    assert "not improving" not in train(command, tmp_path / "learning", length=8)


def test_a_search_with_too_few_cells_is_told_so(command, tmp_path):
    words = "--set", "env.seen=vector", "--set", "env.prize=0", "--set", "bins=2", "--frames", "8k", "--workers", 0
    said = command("run", CORRIDOR, *words, "--out", tmp_path / "run").stderr
    assert "too coarse" in said
    assert "--set bins=4" in said
