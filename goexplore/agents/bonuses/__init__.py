"""Exploration bonuses: one to a file, each named in `catalogue.BONUSES`. The protocol is provisional."""
