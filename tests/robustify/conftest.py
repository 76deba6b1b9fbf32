import json

import pytest

from goexplore.api.sources import trajectory_in
from goexplore.demonstrations import Demonstration
from tests.robustify.setups import setup_of


@pytest.fixture(scope="session")
def to_the_key(first_key_run):
    return setup_of(trajectory_in(first_key_run))


@pytest.fixture(scope="session")
def two_crossings():
    return setup_of(Demonstration("ALE/Freeway-v5", bytes([1] * 110), 2, ""))


@pytest.fixture
def saved(tmp_path):
    """Writes a demonstration, and returns its path."""

    def save(env, actions, score, **others):
        path = tmp_path / f"demo{len(list(tmp_path.glob('*.json')))}.json"
        path.write_text(json.dumps({"env": env, "actions": actions, "score": score} | others))
        return path

    return save
