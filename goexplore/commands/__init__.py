"""Thin Click commands over the public functions. Heavy imports wait until a command runs."""
