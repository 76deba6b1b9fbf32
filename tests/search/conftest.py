from pathlib import Path

import pytest

import goexplore

WORLDS = Path(__file__).with_name("worlds.py")


@pytest.fixture
def explore(tmp_path):
    """Runs one of the small worlds, in this process unless `workers` is given."""

    def start(world="Hall", out="run", cells=None, **arguments):
        arguments = {"workers": 0, "cells": f"{WORLDS}:{cells}" if cells else None} | arguments
        return goexplore.run(f"{WORLDS}:{world}", out=tmp_path / out, **arguments)

    return start
