"""Curiosity and Go-Explore in ViZDoom's maze, with the same steps. It needs the `vizdoom` extra."""

from functools import partial

import goexplore
from benchmarks.harness import Bench, Result, command, pick

SPARSE, VERY_SPARSE = "goexplore/MyWayHome-Sparse-v0", "goexplore/MyWayHome-VerySparse-v0"
POSITION = {"cells": "examples/my_way_home.py:cell"}
STEPS = 2_000_000
VEST = 0.5  # an episode scores more than this only with the vest


def go_explore(env: str, cells: Result, bench: Bench) -> Result:
    """Phase 2 has the steps that the search leaves, and ends sooner if its evaluations succeed."""
    settings = cells | {"rollout_steps": 100}
    search = bench.job(goexplore.run, env, STEPS, until=f"score={VEST}", smoke_frames=100, settings=settings)
    found = {"search": pick(search, "frames", "cells", "best_score", "best_length")}
    if search["best_score"] < VEST:
        return found
    training = bench.within("robustify")
    summary = training.job(
        goexplore.robustify, bench.folder, STEPS - search["frames"], until="success=0.97", trust=True
    )
    return found | scored(training, summary)


def train_alone(env: str, agent: str, bench: Bench) -> Result:
    settings: Result = bench.shrink({}, to={"num_envs": 1})
    summary = bench.job(goexplore.train, env, STEPS, smoke_frames=32, agent=agent, settings=settings)
    curve = bench.rows("SELECT frames, value FROM measures WHERE name = 'score/mean'")
    return scored(bench, summary) | {"curve": curve}


def scored(bench: Bench, summary: Result) -> Result:
    played = bench.evaluate()
    vests = sum(score > VEST for score in played["scores"])
    return pick(summary, "frames", "settings") | {"noise": played["noise"], "vests": vests}


TRIALS = {
    **{f"sparse/{agent}-seed0": partial(train_alone, SPARSE, agent) for agent in ("ppo", "icm", "icm-pixels")},
    "sparse/screens-seed0": partial(go_explore, SPARSE, {}),
    "sparse/position-seed0": partial(go_explore, SPARSE, POSITION),
    "very-sparse/position-seed0": partial(go_explore, VERY_SPARSE, POSITION),
}

main = command(__doc__, "my_way_home", TRIALS, resumes=True, workers=0)

if __name__ == "__main__":
    main()
