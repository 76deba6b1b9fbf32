"""What `goexplore evaluate` says about each of the policies in data/policies."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.harness import DATA, Bench, Result, command


def measure(policy: Path, bench: Bench) -> Result:
    return replace(bench, folder=policy).evaluate()


POLICIES = ("montezuma_revenge", "montezuma_revenge_general", "montezuma_revenge_pixels", "pitfall")
TRIALS = {name: partial(measure, DATA / "policies" / name) for name in POLICIES}

main = command(__doc__, "shipped", TRIALS)

if __name__ == "__main__":
    main()
