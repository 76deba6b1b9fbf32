"""Learners that take no gradient steps. They plan afresh from all that they have seen."""
