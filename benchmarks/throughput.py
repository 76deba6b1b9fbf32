"""Steps a second outside Atari: each command, beside the bare environment and Stable-Baselines3's PPO.

Run it on a quiet machine. Every figure is of a whole call or a whole command, with its checks and its saves.
"""

import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
from gymnasium.spaces import flatdim

import goexplore
from benchmarks import zoo
from benchmarks.harness import Bench, Result, command
from benchmarks.timing import time_command
from goexplore.training.device import torch_threads


class Task(NamedTuple):
    env: str
    frames: int
    episodes: int  # of an evaluation
    has_peer: bool = True  # A network of two plain layers is no peer for a convolutional one.


TASKS = {
    "tiny": Task("CartPole-v1", 100_000, 200),
    "grid": Task("minigrid:MiniGrid-DoorKey-6x6-v0", 40_000, 1000),
    "body": Task("Hopper-v5", 30_000, 100),
    "image": Task("goexplore/Maze-1-v0", 10_000, 20, has_peer=False),
}
JOBS = ("train", "solve", "run")
SLOW = ("grid", "body")  # These have workers by default.
SPINNERS = 2  # busy processes, which leave a job two thirds of one of two cores


def frames_of(task: Task, bench: Bench) -> int:
    """Even a smoke run has to get past the checks, and train."""
    return bench.shrink(task.frames, to=7000)


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    began = time.perf_counter()
    result = work()
    return result, time.perf_counter() - began


def bare_speed(env_id: str, steps: int) -> int:
    """Of random play, with its resets. The actions are drawn beforehand."""
    env = gymnasium.make(env_id)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(steps)]
    env.reset(seed=0)
    began = time.perf_counter()
    for action in actions:
        if any(env.step(action)[2:4]):
            env.reset()
    return round(steps / (time.perf_counter() - began))


def peer_speed(env_id: str, steps: int, trained: Path) -> int:
    """It has about as many weights as that job's policy, and the same rollouts and updates."""
    ours = goexplore.inspect(trained)["settings"]
    weights = sum(each.numel() for each in goexplore.load_policy(trained).network.parameters())
    inputs = flatdim(zoo.make_flat(env_id).observation_space)
    # It has two networks, each of two layers.
    width = next(width for width in range(1, weights) if 2 * width * (inputs + width) >= weights)
    settings = {
        "n_envs": ours["num_envs"],
        "n_steps": ours["num_steps"],
        "batch_size": ours["num_envs"] * ours["num_steps"] // ours["num_minibatches"],
        "n_epochs": ours["n_epochs"],
        "policy_kwargs": {"net_arch": [width, width]},
    }
    model, seconds = timed(lambda: zoo.make_ppo(env_id, 0, settings | zoo.RAW).learn(steps))
    return round(int(model.num_timesteps) / seconds)


def job_speed(name: str, task: Task, bench: Bench, workers: int | None = 0) -> int:
    start = partial(getattr(goexplore, name), task.env, frames=frames_of(task, bench), workers=workers)
    _, seconds = timed(partial(start, out=bench.folder))
    return round(int(goexplore.inspect(bench.folder)["frames"]) / seconds)


def command_speed(name: str, task: Task, bench: Bench, workers: int = 0) -> int:
    cost = time_command(name, task.env, "--frames", frames_of(task, bench), "--workers", workers, "--out", bench.folder)
    return round(int(goexplore.inspect(bench.folder)["frames"]) / cost.seconds)


@torch_threads(1)
def on_one_thread(task: Task, bench: Bench) -> Result:
    """The policy that is evaluated is that of `solve`."""
    steps = frames_of(task, bench)
    bare = bare_speed(task.env, steps // 2)  # It comes first, so that no other figure has the environment's import.
    _, checks = timed(partial(goexplore.check, task.env))
    python = {name: job_speed(name, task, bench.within(name)) for name in JOBS}
    commands = {name: command_speed(name, task, bench.within(f"{name}-command")) for name in JOBS}

    policy = bench.folder / "solve"
    episodes = bench.shrink(task.episodes, to=1)
    evaluation, seconds = timed(partial(goexplore.evaluate, policy, episodes=episodes, workers=0, trust=True))
    played = sum(evaluation["lengths"])
    python["evaluate"] = round(played / seconds)
    cost = time_command("evaluate", policy, "--episodes", episodes, "--workers", 0, "--trust")
    commands["evaluate"] = round(played / cost.seconds)
    return {
        "bare": bare,
        "stable_baselines3": peer_speed(task.env, steps, bench.folder / "train") if task.has_peer else None,
        "python": python,
        "command_line": commands,
        "check_seconds": round(checks, 2),
    }


def with_workers(name: str, task: Task, bench: Bench) -> Result:
    """The job is long enough for workers to be its default, where its steps are slow enough."""
    longer = task._replace(frames=2 * task.frames)
    return {str(workers): command_speed(name, longer, bench.within(str(workers)), workers) for workers in (0, 2)}


@contextmanager
def busy_machine() -> Iterator[None]:
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(SPINNERS)]
    try:
        yield
    finally:
        for each in spinners:
            each.kill()
            each.wait()


def beside_others(task: Task, bench: Bench) -> Result:
    """`solve`, with the workers and threads that it chooses itself."""
    quiet = job_speed("solve", task, bench.within("quiet"), workers=None)
    with busy_machine():
        busy = job_speed("solve", task, bench.within("busy"), workers=None)
    return {"quiet": quiet, "busy": busy}


TRIALS = (
    {f"one-thread/{name}": partial(on_one_thread, task) for name, task in TASKS.items()}
    | {f"workers/{job}-{name}": partial(with_workers, job, TASKS[name]) for job, name in product(JOBS, SLOW)}
    | {f"busy/{name}": partial(beside_others, task) for name, task in TASKS.items()}
)

main = command(__doc__, "throughput", TRIALS)

if __name__ == "__main__":
    main()
