"""The commands that a page shows for a job, quoted for a shell."""

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from archive.credentials import hide
from archive.database import holds_job
from archive.reader import Reader
from goexplore import registry

_FLAGS = ("cells", "selector", "explorer", "agent", "obs", "seed")  # settings that have a flag of their own
_SOLVE_FLAGS = ("cells", "seed")
_FROM_A_RUN = "The best trajectory in "  # how Phase 2 stores such a source


class Commands(NamedTuple):
    reader: Reader
    chosen: Mapping[str, Any]  # the job's settings that are not defaults
    trusts: bool  # it names code, which the page's author has trusted

    def on_job(self, name: str, *words: object) -> str:
        return self._line(name, _argument(self.reader.directory), *words)

    def reproducing(self) -> str:
        """Whatever ended the job, its frames end a new one at the same point."""
        job = self.reader.job
        options = [
            "--frames",
            max(job.counters["frames"], 1),
            *_options(self.chosen, _SOLVE_FLAGS if job.kind == "solve" else _FLAGS),
        ]
        options += ["--from", _argument(job.settings["start_from"])] if "start_from" in job.settings else []
        if job.kind != "robustify":
            return _join("run" if job.kind == "explore" else job.kind, job.env, *options)
        rows = self.reader.rows("SELECT source FROM demonstrations ORDER BY id")
        sources, folder = [row["source"].removeprefix(_FROM_A_RUN) for row in rows], self.reader.directory
        if (
            folder.name == "robustify"
            and holds_job(folder.parent)
            and len(sources) == 1
            and not Path(sources[0]).exists()
        ):
            sources = [folder.parent]  # its run has been moved since
        return self._line("robustify", *map(_argument, sources), *options)

    def going_on_with(self, changes: Mapping[str, Any]) -> str:
        """A new run that starts from this one's archive."""
        kept = {name: value for name, value in self.chosen.items() if name != "attributes" or "cells" not in changes}
        return _join(
            "run", self.reader.job.env, "--from", _argument(self.reader.directory), *_options({**kept, **changes})
        )

    def given_from_python(self) -> list[str]:
        """The names of objects that no command can load."""
        named = [self.reader.job.env, *self.chosen.values()]
        return [name for name in named if str(name).startswith(registry.IN_MEMORY)]

    def _line(self, *words: object) -> str:
        return _join(*words, *["--trust"] * self.trusts)


def _options(settings: Mapping[str, Any], flags: Sequence[str] = _FLAGS) -> Iterator[str]:
    for name, value in settings.items():
        text = value if isinstance(value, str) and not name.startswith("env.") else json.dumps(hide(value))
        yield from [f"--{name}", text] if name in flags else ["--set", f"{name}={text}"]


def _join(*words: object) -> str:
    return shlex.join(["goexplore", *map(str, words)])


def _argument(path: Path | str) -> str:
    """A path that could not be taken for a flag."""
    return f"./{path}" if str(path).startswith("-") else str(path)
