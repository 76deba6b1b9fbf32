"""Phase 2 beside a bare emulator loop, and beside Stable-Baselines3's PPO. Run it on a quiet machine."""

from statistics import fmean

import click
from stable_baselines3 import PPO

import goexplore
from benchmarks.baseline import FRAMES_A_STEP, baseline_speeds, small_screens
from benchmarks.harness import MONTEZUMA, Bench, Result, command
from benchmarks.timing import bare_speed, time_command, workers_flag
from goexplore.units import parse_count

OBSERVATIONS = ("ram", "pixels")
BASELINE_ENVS = 32
BASELINE_SHARE = 0.02  # of the frames, as its speed is steady


def baseline(bench: Bench, frames: int, settings: Result) -> dict[str, int]:
    """With its usual CNN, and the epochs and minibatches in Phase 2's settings."""
    envs, steps = bench.shrink((BASELINE_ENVS, settings["num_steps"]), to=(1, 2 * settings["num_minibatches"]))
    return baseline_speeds(
        bench,
        PPO,
        [small_screens] * envs,
        warm_up_steps=1,
        steps=round(BASELINE_SHARE * frames / FRAMES_A_STEP),
        n_steps=steps,
        batch_size=envs * steps // settings["num_minibatches"],
        n_epochs=settings["n_epochs"],
    )


def measure(bench: Bench, frames: str) -> Result:
    """Phase 2's speed is that of the whole command: starting, preparing, training and evaluating."""
    budget = parse_count(bench.frames(frames), "frames")
    search = bench.within("search")
    game, goal = bench.shrink((MONTEZUMA, "score=400"), to=("ms_pacman", "score=10"))
    search.job(goexplore.run, game, "10M", until=goal)
    bare = [bare_speed(bench)]
    measured: Result = {"frames": budget}
    for obs in bench.shrink(OBSERVATIONS, to=OBSERVATIONS[-1:]):
        out = bench.folder / obs
        flags = ("--obs", obs, "--frames", budget, "--device", "cpu", *workers_flag(bench))
        seconds = time_command("robustify", search.folder, "--out", out, *flags).seconds
        bare.append(bare_speed(bench))
        summary = goexplore.inspect(out)
        measured[obs] = round(summary["frames"] / seconds)
        measured[f"{obs}_share_of_bare"] = round(measured[obs] / fmean(bare[-2:]), 3)
    theirs = baseline(bench, budget, summary["settings"])
    return measured | {
        "bare_before_between_and_after": list(map(round, bare)),
        "stable_baselines3": theirs,
        "times_the_faster": round(measured["pixels"] / max(theirs.values()), 2),
    }


main = command(__doc__, "", {"training_speed": measure}, click.Option(["--frames"], default="1M", show_default=True))

if __name__ == "__main__":
    main()
