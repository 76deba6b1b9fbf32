import pytest

import goexplore
from tests.cluster.postgres_server import running_server
from tests.cluster.runs import FRAMES, WALK


@pytest.fixture(scope="session")
def postgres():
    with running_server() as server:
        yield server


@pytest.fixture(scope="session")
def db(postgres):
    return postgres.url


@pytest.fixture(scope="session")
def calm(tmp_path_factory):
    """An undisturbed run on one local worker, in SQLite."""
    return goexplore.run(WALK, out=tmp_path_factory.mktemp("calm"), frames=FRAMES, workers=1)
