"""What the benchmarks share: naming trials, choosing them, shrinking them, and recording their results.

A benchmark is a table of named trials. A trial is a function that takes a `Bench` and returns what it measured, which
is saved as data/SECTION/NAME.json. `command` makes the table a command.
"""

import json
import platform
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Self, TypeVar

import click

import goexplore
from goexplore.jobs import versions
from goexplore.workers.pool import worker_count

DATA = Path("data")
DEMONSTRATIONS = DATA / "demonstrations"
MONTEZUMA = "montezuma_revenge"
SMOKE_FRAMES = 600

Result = dict[str, Any]
Trial = Callable[..., Result | None]  # one that only draws a picture returns nothing
Full = TypeVar("Full")
Tiny = TypeVar("Tiny")


@dataclass(frozen=True)
class Bench:
    """Where a trial runs, and on what scale."""

    folder: Path  # the trial's own. It exists only if an earlier run of the benchmark has left a job there.
    workers: int | None
    smoke: Path | None = None  # in a smoke run, the folder that stands in for the clone when anything is written

    def shrink(self, full: Full, to: Tiny) -> Full | Tiny:
        return to if self.smoke else full

    def some(self, items: Iterable[Full]) -> list[Full]:
        """All of them, or only the first in a smoke run."""
        return list(items)[: self.shrink(None, to=1)]

    def frames(self, full: int | str) -> int | str:
        return self.shrink(full, to=SMOKE_FRAMES)

    def within(self, name: str) -> Self:
        """For one of a trial's several jobs."""
        return replace(self, folder=self.folder / name)

    def output(self, path: Path | str) -> Path:
        """Where to write what belongs at that path of the clone."""
        file = Path(self.smoke or "", path)
        file.parent.mkdir(parents=True, exist_ok=True)
        return file

    def job(
        self,
        start: Callable[..., Path],
        source: str | Path,
        frames: int | str,
        *,
        until: str | None = None,
        smoke_frames: int = SMOKE_FRAMES,
        **arguments: Any,
    ) -> Result:
        """Starts a job with a function of goexplore, or resumes the one in the folder. Returns its summary."""
        frames = self.shrink(frames, to=smoke_frames)
        shared: Result = {"frames": frames, "until": until, "workers": self.workers, "progress": True}
        if self.folder.exists():
            goexplore.resume(self.folder, trust=True, device=arguments.get("device"), **shared)
        else:
            start(source, out=self.folder, **shared, **arguments)
        return goexplore.inspect(self.folder)

    def evaluate(self, episodes: int = 100) -> Result:
        episodes = self.shrink(episodes, to=1)
        return goexplore.evaluate(self.folder, episodes=episodes, workers=self.workers, trust=True, progress=True)

    def rows(self, sql: str) -> list[Any]:
        return goexplore.query(self.folder, sql)[1]


def pick(values: Mapping[str, Any], *names: str) -> Result:
    return {name: values[name] for name in names}


def choose(names: Iterable[str], patterns: Sequence[str]) -> list[str]:
    """A pattern matches a whole name, or all the names in a row: `room` is short for `room/*`."""
    names = list(names)
    chosen = set[str]()
    for pattern in patterns or ["*"]:
        matches = [name for name in names if fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}/*")]
        if not matches:
            raise click.UsageError(f"No trial is named {pattern!r}. --list names them all.")
        chosen.update(matches)
    return [name for name in names if name in chosen]


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    cores = worker_count(None)
    return f"{model[1] if model else platform.machine()}, {cores} {'core' if cores == 1 else 'cores'}"


def save(path: Path, result: Result) -> None:
    """A key to a line, so that a diff shows which figure changed. Paths are given from the clone's root."""
    stamp = {"hardware": hardware(), "versions": versions("torch")}
    lines = (f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in (stamp | result).items())
    path.write_text("{\n" + ",\n".join(lines).replace(f'"{Path.cwd()}/', '"') + "\n}\n")
    print(f"Wrote {path}")


def command(
    description: str | None,
    section: str,
    trials: Mapping[str, Trial],
    *options: click.Parameter,
    resumes: bool = False,
    workers: int | None = None,
) -> click.Command:
    """Each trial also gets the values of the `options`, as keywords.

    Jobs are made in a temporary folder, unless the benchmark `resumes`: then they stay, and a rerun goes on with them.
    """

    def main(
        runs: Path | None,
        workers: int | None,
        smoke: Path | None,
        listing: bool,
        patterns: Sequence[str] = (),
        **own: Any,
    ) -> None:
        names = choose(trials, patterns)
        if listing:
            print(*names, sep="\n")
            return
        if resumes and not runs:
            runs = Path(smoke or "", "runs/benchmarks", section)
        for name in names:
            with tempfile.TemporaryDirectory() as scratch:
                bench = Bench(Path(runs or scratch, name), workers, smoke)
                result = trials[name](bench, **own)
            if result is not None:
                save(bench.output(DATA / section / f"{name}.json"), result)

    jobs_help = "The jobs' folder. Those found there are resumed." if resumes else "Keep the jobs in this new folder."
    parameters = [
        *options,
        click.Option(["--runs", "--out"], type=Path, help=jobs_help),
        click.Option(["--workers"], type=int, default=workers, show_default=True),
        click.Option(["--smoke"], type=Path, help="Try it on a tiny budget, and write only into this folder."),
        click.Option(["--list", "listing"], is_flag=True, help="Name the trials, and run none."),
    ]
    if len(trials) == 1:
        return click.Command(None, callback=main, params=parameters, help=description)
    parameters.append(click.Argument(["patterns"], nargs=-1))
    epilog = "PATTERNS choose trials or rows of them, with * for any text. Without one, all are run."
    return click.Command(None, callback=main, params=parameters, help=description, epilog=epilog)
