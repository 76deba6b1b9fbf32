"""What releases 1 and 2 stored of Phase 1. Each function leaves the present form as it is."""

from typing import Any

Stored = dict[str, Any]


def settings(stored: Stored) -> Stored:
    return stored


def counters(stored: Stored) -> Stored:
    return stored
