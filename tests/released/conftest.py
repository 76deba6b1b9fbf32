import shutil
from pathlib import Path

import pytest


@pytest.fixture
def released(tmp_path):
    """A copy of what the first release stored, as even reading a job may touch its folder."""
    return shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "released")


def unpack_format_2(folder):
    shutil.unpack_archive(Path(__file__).with_name("format_2") / "jobs.tar.xz", folder)
    return folder
