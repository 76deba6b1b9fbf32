"""The commands that a page shows, quoted for a shell."""

import json
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from archive.reader import Job

_FLAGS = ("cells", "selector", "explorer", "agent", "obs", "seed")  # settings that have a flag of their own
_FROM_A_RUN = "The best trajectory in "  # how Phase 2 stores such a source


def command(*words: object) -> str:
    return shlex.join(["goexplore", *map(str, words)])


def argument(path: Path | str) -> str:
    """A path that could not be taken for a flag."""
    return f"./{path}" if str(path).startswith("-") else str(path)


def reproducing(job: Job, chosen: Mapping[str, Any], sources: Sequence[str] = ()) -> str:
    """`chosen` holds the settings that are not defaults. Whatever ended the job, its frames end the new one there."""
    if job.kind == "robustify":
        words = ["robustify", *(argument(source.removeprefix(_FROM_A_RUN)) for source in sources)]
    else:
        words = ["run" if job.kind == "explore" else "train", job.env]
    words += ["--frames", str(max(job.counters["frames"], 1))]
    for name, value in chosen.items():
        text = value if isinstance(value, str) else json.dumps(value)
        words += [f"--{name}", text] if name in _FLAGS else ["--set", f"{name}={text}"]
    return command(*words)
