"""Exploration bonuses, each named in `catalogue.BONUSES`. Users' own import from `base` and `count`."""
