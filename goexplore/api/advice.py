"""Telling a terminal that its job is getting nowhere."""

from archive.reader import open_reader
from goexplore import jobs
from goexplore.api.kinds import settings_to_repeat
from goexplore.views.commands import JobCommands
from goexplore.views.diagnosis import find_cautions, is_gaining

_FIRST_LOOK = 30  # seconds


class Adviser:
    """It judges by what the job has saved, as the report does, and gives each caution once."""

    def __init__(self, context: jobs.Context) -> None:
        self._context = context
        self._next_look = context.seconds + _FIRST_LOOK
        self._given: set[str] = set()

    def look_if_due(self) -> None:
        """Reading a large archive takes a while, so each look waits twice as long as the last."""
        if self._context.seconds >= self._next_look:
            self._next_look = 2 * self._context.seconds
            self.look()

    def look(self) -> None:
        with open_reader(self._context.directory) as reader:
            if is_gaining(reader):
                return
            cautions = find_cautions(JobCommands(reader, settings_to_repeat(reader.job), trust=True))
        for caution in cautions:
            if caution.title not in self._given:
                self._given.add(caution.title)
                self._context.observer.say(str(caution))
