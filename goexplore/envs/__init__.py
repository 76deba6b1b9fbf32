"""Simulators: environments that can be saved and restored."""
