"""A run's speed on a Ray cluster, against as many local workers. Run it on a quiet machine that is the only node."""

import tempfile
from pathlib import Path
from statistics import median

import click

import goexplore
from benchmarks import results
from goexplore.workers.pool import worker_count


def frames_a_second(directory: Path) -> float:
    """From the first save that has any frames, so that the workers' start is left out."""
    rows = goexplore.query(directory, "SELECT frames, seconds FROM progress WHERE frames > 0 ORDER BY frames")[1]
    return (rows[-1][0] - rows[0][0]) / (rows[-1][1] - rows[0][1])


@click.command(help=__doc__)
@click.argument("address")
@click.option("--frames", default="1M", show_default=True)
@click.option("--rounds", default=3, show_default=True)
@click.option("--workers", type=int)
def main(address: str, frames: str, rounds: int, workers: int | None) -> None:
    size, speeds, fingerprints = worker_count(workers), {"local": [], "ray": []}, set()
    for _ in range(rounds):
        for name, where in {"local": (), "ray": ("--ray", address)}.items():
            with tempfile.TemporaryDirectory() as folder:
                results.time_command(
                    "run", "montezuma_revenge", "--frames", frames, "--workers", size, "--out", folder, *where
                )
                speeds[name].append(round(frames_a_second(Path(folder))))
                fingerprints.add(goexplore.inspect(folder)["fingerprint"])
    if len(fingerprints) > 1:
        raise SystemExit(f"The runs differ: {fingerprints}")
    share = round(median(speeds["ray"]) / median(speeds["local"]), 2)
    results.save("ray_speed", {"workers": size, "frames_a_second": speeds, "share_of_local": share})


if __name__ == "__main__":
    main()
