"""Phase 2 in Montezuma's first room, with its learner on the CPU and on a GPU. The policies are then evaluated."""

import tempfile
from pathlib import Path

import click
import torch

import goexplore
from benchmarks import results

_DEMONSTRATION = results.DATA / "demonstrations/montezuma_revenge_wandering.json"


@click.command(help=__doc__)
@click.option("--frames", default="2M")
@click.option("--workers", default=8)
def main(frames: str, workers: int) -> None:
    measured = {"gpu": torch.cuda.get_device_name(), "workers": workers}
    for obs in ("ram", "pixels"):
        for device in ("cuda", "cpu"):
            with tempfile.TemporaryDirectory() as out:
                flags = "--obs", obs, "--device", device, "--workers", workers, "--frames", frames
                cost = results.time_command("robustify", _DEMONSTRATION, "--out", out, *flags)
                speed, evaluation = goexplore.inspect(out)["frames"] / cost.seconds, goexplore.evaluate(Path(out))
            found = {"frames": frames, "frames_a_second": round(speed), "matched": evaluation["reached_target"]}
            results.save("devices", measured := measured | {f"{obs} on {device}": found})


if __name__ == "__main__":
    main()
