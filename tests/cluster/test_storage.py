"""The storage contract, on PostgreSQL."""

from tests.archive.test_contract import *  # noqa: F403
