"""A job to report on."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple

from archive.reader import Reader
from goexplore.envs.simulator import Simulator
from goexplore.views.commands import JobCommands
from goexplore.views.video import Shot


class Subject(NamedTuple):
    commands: JobCommands
    using_code: Callable[[], AbstractContextManager[None]]  # Two jobs may each have their own copy of one file.
    make_simulator: Callable[[], Simulator]  # It can draw. If it is refused, the page says why.
    play_policy: Callable[[], Iterator[Shot]]

    @property
    def reader(self) -> Reader:
        return self.commands.reader
