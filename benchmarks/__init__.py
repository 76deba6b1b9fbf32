"""Measurements. Run them from the root of the checkout, as `python -m benchmarks.NAME`. See harness.py."""
