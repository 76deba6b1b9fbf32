"""Frames a second with the learner on the CPU and on a GPU. Run it on a quiet machine that has one."""

import torch

from benchmarks.harness import Bench, Result, command
from benchmarks.timing import logged_speed, time_command, workers_flag

_DEMONSTRATION = "data/demonstrations/montezuma_revenge_wandering.json --set shortening=0"
ROWS = {
    "sac": "train Pendulum-v1 --agent sac",
    "dqn-cnn": "train pong --agent dqn --obs pixels --set encoder=cnn",
    "rnd-cnn": "train pong --agent rnd --obs pixels",
    "robustify-ram": f"robustify {_DEMONSTRATION}",
    "robustify-sparse": f"robustify {_DEMONSTRATION} --obs pixels --set encoder=sparse",
    "robustify-cnn": f"robustify {_DEMONSTRATION} --obs pixels --set encoder=cnn",
}
SECONDS = 20


def speed(bench: Bench, row: str, device: str) -> int:
    """By the later half of the job's measures."""
    out = bench.folder / row / device
    limit = bench.shrink(("--time", f"{SECONDS}s"), to=("--frames", 64))
    time_command(*ROWS[row].split(), "--out", out, "--device", device, *limit, *workers_flag(bench))
    return logged_speed(out, skipped_share=0.5)


def measure(bench: Bench) -> Result:
    has_gpu = torch.cuda.is_available()
    if not (has_gpu or bench.smoke):
        raise SystemExit("This torch finds no GPU.")
    devices = ("cpu", "cuda") if has_gpu else ("cpu",)
    measured = {row: {device: speed(bench, row, device) for device in devices} for row in bench.some(ROWS)}
    return {"gpu": torch.cuda.get_device_name() if has_gpu else None, "seconds": SECONDS, **measured}


main = command(__doc__, "", {"devices": measure})

if __name__ == "__main__":
    main()
