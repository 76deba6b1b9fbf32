"""Moved."""

from goexplore.crashes import saving_crashes

__all__ = ["saving_crashes"]
