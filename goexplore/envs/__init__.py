"""Simulators: environments that can be saved and restored. This file imports no emulator, so `inspect` stays quick."""


def is_atari(env: str) -> bool:
    """Of an id as jobs store it."""
    return env.startswith("ALE/")
