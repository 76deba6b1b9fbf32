"""Phase 1 in MiniGrid, with default settings, on five layouts. Breadth-first search gives the shortest solutions."""

import copy
import time
from collections import deque
from typing import Any, NamedTuple

import gymnasium

import goexplore
from benchmarks.harness import Bench, Result, command, pick


class GridTask(NamedTuple):
    name: str
    frames: str
    until: str | None = "score=0.01"  # without a goal, its solution is compared with the shortest
    settings: Result = {}  # noqa: RUF012 (never changed)


TASKS = {
    "MultiRoom-N6": GridTask("MultiRoom-N6", "200k"),
    "KeyCorridorS6R3": GridTask("KeyCorridorS6R3", "200k"),
    "DoorKey-8x8": GridTask("DoorKey-8x8", "20k", until=None),
    "MultiRoom-N6 without trying each action": GridTask("MultiRoom-N6", "30k", settings={"heuristics": "-expansions"}),
}
SMOKE_TASKS = {"DoorKey-5x5": GridTask("DoorKey-5x5", "20k", until=None)}
LAYOUTS = range(5)

_STEPS_TIMED = 10_000
_DROP = 4  # never needed in DoorKey


def shortest_solution(env_id: str, seed: int) -> int:
    """Of DoorKey, whose state is the agent's place and direction, the key and the door."""
    start: Any = gymnasium.make(env_id).unwrapped
    start.reset(seed=seed)
    seen = set()
    queue = deque([start])
    while True:
        before = queue.popleft()
        for action in set(range(before.action_space.n)) - {_DROP}:
            env = copy.deepcopy(before)
            if env.step(action)[1]:
                return int(env.step_count)
            if (state := (*env.agent_pos, env.agent_dir, env.grid.encode().tobytes())) not in seen:
                seen.add(state)
                queue.append(env)


def bare_speed(env_id: str, steps: int) -> int:
    env = gymnasium.make(env_id)
    env.reset(seed=0)
    began = time.perf_counter()
    for _ in range(steps):
        _, _, terminated, truncated, _ = env.step(env.action_space.sample())
        if terminated or truncated:
            env.reset(seed=0)
    return round(steps / (time.perf_counter() - began))


def explore(bench: Bench, env_id: str, task: GridTask, seed: int) -> Result:
    settings = task.settings | {"reset_seed": seed}
    summary = bench.job(goexplore.run, env_id, task.frames, until=task.until, seed=seed, settings=settings)
    kept = pick(summary, "frames", "overhead_frames", "seconds", "cells", "best_score", "best_length", "best_replays")
    return kept if task.until else kept | {"shortest": shortest_solution(env_id, seed)}


def measure(bench: Bench) -> Result:
    measured: Result = {"workers": bench.workers}
    for title, task in bench.shrink(TASKS, to=SMOKE_TASKS).items():
        env_id = f"minigrid:MiniGrid-{task.name}-v0"
        layouts = [explore(bench.within(f"{title}/{seed}"), env_id, task, seed) for seed in bench.some(LAYOUTS)]
        measured[title] = {"bare_speed": bare_speed(env_id, bench.shrink(_STEPS_TIMED, to=100)), "layouts": layouts}
    return measured


main = command(__doc__, "", {"grid_worlds": measure})

if __name__ == "__main__":
    main()
