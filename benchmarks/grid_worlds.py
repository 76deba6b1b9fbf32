"""Phase 1 in MiniGrid, with default settings, on five layouts. Breadth-first search gives the shortest solutions."""

import copy
import tempfile
import time
from collections import deque
from typing import Any

import click
import gymnasium

import goexplore
from benchmarks import results

_SOLVED = {"until": "score=0.01", "frames": "200k"}
TASKS: dict[str, dict[str, Any]] = {
    "MultiRoom-N6": _SOLVED,
    "KeyCorridorS6R3": _SOLVED,
    "DoorKey-8x8": {"frames": "20k"},
    "MultiRoom-N6 without trying each action": _SOLVED | {"frames": "30k", "settings": {"try_each_action": False}},
}
_LAYOUTS, _STEPS_TIMED = 5, 10_000
_DROP = 4  # never needed in DoorKey


def shortest_solution(env_id: str, seed: int) -> int:
    """Of DoorKey, whose state is the agent's place and direction, the key and the door."""
    start: Any = gymnasium.make(env_id).unwrapped
    start.reset(seed=seed)
    seen, queue = set(), deque([start])
    while True:
        before = queue.popleft()
        for action in set(range(before.action_space.n)) - {_DROP}:
            env = copy.deepcopy(before)
            if env.step(action)[1]:
                return int(env.step_count)
            if (state := (*env.agent_pos, env.agent_dir, env.grid.encode().tobytes())) not in seen:
                seen.add(state)
                queue.append(env)


def bare_speed(env_id: str) -> float:
    env = gymnasium.make(env_id)
    env.reset(seed=0)
    began = time.perf_counter()
    for _ in range(_STEPS_TIMED):
        if any(env.step(env.action_space.sample())[2:4]):
            env.reset(seed=0)
    return _STEPS_TIMED / (time.perf_counter() - began)


def measure(env_id: str, seed: int, options: dict[str, Any], workers: int | None) -> dict[str, Any]:
    settings = options.get("settings", {}) | {"reset_seed": seed}
    with tempfile.TemporaryDirectory() as out:
        run = goexplore.run(env_id, out=out, seed=seed, workers=workers, **options | {"settings": settings})
        summary = goexplore.inspect(run)
    kept = ("frames", "overhead_frames", "seconds", "cells", "best_score", "best_length", "best_replays")
    return {name: summary[name] for name in kept} | (
        {} if "until" in options else {"shortest": shortest_solution(env_id, seed)}
    )


@click.command(help=__doc__)
@click.option("--workers", type=int, help="Only the times depend on this.")
def main(workers: int | None) -> None:
    measured: dict[str, Any] = {"workers": workers}
    for task, options in TASKS.items():
        env_id = f"minigrid:MiniGrid-{task.split()[0]}-v0"
        layouts = [measure(env_id, seed, options, workers) for seed in range(_LAYOUTS)]
        results.save(
            "grid_worlds", measured := measured | {task: {"bare_speed": round(bare_speed(env_id)), "layouts": layouts}}
        )


if __name__ == "__main__":
    main()
