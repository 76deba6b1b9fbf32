"""A run's speed on a Ray cluster, against as many local workers. Run it on a quiet machine that is the only node."""

from statistics import median

import click

import goexplore
from benchmarks.harness import MONTEZUMA, Bench, Result, command
from benchmarks.timing import time_command
from goexplore.workers.pool import worker_count

ROUNDS = 3


def frames_a_second(bench: Bench) -> int:
    """From the first save that has any frames, so that the workers' start is left out, if there is a later one."""
    rows = bench.rows("SELECT frames, seconds FROM progress WHERE frames > 0 ORDER BY frames")
    first_frames, first_seconds = rows[0] if len(rows) > 1 else (0, 0)
    last_frames, last_seconds = rows[-1]
    return round(float((last_frames - first_frames) / (last_seconds - first_seconds)))


def measure(bench: Bench, address: str, frames: str) -> Result:
    workers = worker_count(bench.workers)
    places = {"local": [], "ray": ["--ray", address]}
    speeds: dict[str, list[int]] = {place: [] for place in places}
    fingerprints = set()
    for number in bench.some(range(ROUNDS)):
        for place, flags in places.items():
            run = bench.within(f"{place}-{number}")
            budget = ("--frames", bench.frames(frames), "--workers", workers)
            time_command("run", MONTEZUMA, "--out", run.folder, *budget, *flags)
            speeds[place].append(frames_a_second(run))
            fingerprints.add(goexplore.inspect(run.folder)["fingerprint"])
    if len(fingerprints) > 1:
        raise SystemExit(f"The runs differ: {fingerprints}")
    share = round(median(speeds["ray"]) / median(speeds["local"]), 2)
    return {"workers": workers, "frames_a_second": speeds, "share_of_local": share}


main = command(
    __doc__,
    "",
    {"ray_speed": measure},
    click.Argument(["address"]),
    click.Option(["--frames"], default="1M", show_default=True),
)

if __name__ == "__main__":
    main()
