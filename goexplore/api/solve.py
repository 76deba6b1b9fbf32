"""Moved."""

from goexplore.api.run import solve as solve
