"""Runs files of benchmarks/comparisons, as `goexplore compare` does, and records their results."""

from functools import partial
from pathlib import Path
from typing import Any

import goexplore
from benchmarks.harness import SMOKE_FRAMES, Bench, Result, command, pick

COMPARISONS = Path(__file__).with_name("comparisons")
_OF_OTHER_BENCHMARKS = ("detachment", "maze", "noise")


def compared(name: str, bench: Bench, **arguments: Any) -> Result:
    # An interval needs two seeds.
    scale: Result = bench.shrink({}, to={"seeds": 2, "frames": SMOKE_FRAMES})
    file = COMPARISONS / f"{name}.toml"
    return goexplore.compare(file, out=bench.folder, workers=bench.workers, progress=True, **scale, **arguments)


def measure(name: str, bench: Bench) -> Result:
    return pick(compared(name, bench), "table", "jobs", "definitions")


TRIALS = {
    path.stem: partial(measure, path.stem)
    for path in sorted(COMPARISONS.glob("*.toml"))
    if path.stem not in _OF_OTHER_BENCHMARKS
}

main = command(__doc__, "comparisons", TRIALS, resumes=True)

if __name__ == "__main__":
    main()
