import pytest


@pytest.fixture(scope="module")
def db():
    """SQLite. `tests/cluster` runs the same contract with the URL of a PostgreSQL server."""
