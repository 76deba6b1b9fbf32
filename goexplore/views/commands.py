"""The commands that are suggested for a job, quoted for a shell."""

import json
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from archive.credentials import hide
from archive.database import holds_job
from archive.layout import PHASE_2
from archive.reader import Reader
from goexplore import registry

# The settings that have a flag of their own.
_FLAGS = ("cells", "selector", "explorer", "agent", "obs", "seed")
_SOLVE_FLAGS = ("cells", "seed")
_FROM_A_RUN = "The best trajectory in "  # Phase 2 stores these words before the folder of such a source.


class JobCommands(NamedTuple):
    reader: Reader
    chosen: Mapping[str, Any]  # These are the job's settings that are not defaults.
    trust: bool

    def on_folder(self, name: str, *words: object) -> str:
        """One that takes this job's folder."""
        return self._trusting(_join(name, _argument(self.reader.directory), *words))

    def to_repeat(self, changes: Mapping[str, Any] | None = None) -> str:
        """Whatever ended the job, its frames end a new one at the same point."""
        job = self.reader.job
        options = ["--frames", max(job.counters["frames"], 1), *self._options({**self.chosen, **(changes or {})})]
        if "start_from" in job.settings:
            options += ["--from", _argument(job.settings["start_from"])]
        if job.kind == "robustify":
            return self._trusting(_join("robustify", *map(_argument, self._sources()), *options))
        return _join("run" if job.kind == "explore" else job.kind, job.env, *options)

    def to_go_on(self, changes: Mapping[str, Any]) -> str:
        """A new run that starts from this one's archive."""
        settings = {**self.chosen, **changes}
        if "cells" in changes:
            settings.pop("attributes", None)
        return _join("run", self.reader.job.env, "--from", _argument(self.reader.directory), *self._options(settings))

    def other_job(self, name: str) -> str:
        """A job of another kind, in the same environment, with the same cells and frames."""
        job = self.reader.job
        kept = {name: value for name, value in self.chosen.items() if name == "cells" or name.startswith("env.")}
        return _join(name, job.env, "--frames", job.counters["frames"], *self._options(kept))

    def given_from_python(self) -> list[str]:
        """The names of objects that no command can load."""
        return [
            name for name in (self.reader.job.env, *self.chosen.values()) if str(name).startswith(registry.IN_MEMORY)
        ]

    def _sources(self) -> list[Path]:
        folder = self.reader.directory
        rows = self.reader.rows("SELECT source FROM demonstrations ORDER BY id")
        sources = [Path(row["source"].removeprefix(_FROM_A_RUN)) for row in rows]
        has_moved = len(sources) == 1 and not sources[0].exists()
        return [folder.parent] if has_moved and folder.name == PHASE_2 and holds_job(folder.parent) else sources

    def _options(self, settings: Mapping[str, Any]) -> Iterator[str]:
        flags = _SOLVE_FLAGS if self.reader.job.kind == "solve" else _FLAGS
        for name, value in settings.items():
            text = value if isinstance(value, str) and not name.startswith("env.") else json.dumps(hide(value))
            yield from [f"--{name}", text] if name in flags else ["--set", f"{name}={text}"]

    def _trusting(self, line: str) -> str:
        names_code = ":" in self.reader.job.env + self.reader.job.settings.get("cells", "")
        return f"{line} --trust" if self.trust and names_code else line


def _join(*words: object) -> str:
    return shlex.join(["goexplore", *map(str, words)])


def _argument(path: Path | str) -> str:
    """A path that could not be taken for a flag."""
    return f"./{path}" if str(path).startswith("-") else str(path)
