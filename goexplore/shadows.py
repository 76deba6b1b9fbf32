"""Moved."""

from goexplore.errors import refuse_own_name as refuse_own_name
