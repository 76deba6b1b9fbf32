"""A policy for a task, whatever its seed."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from archive.database import reach_server
from goexplore.api.folders import PHASE_2, Location, new_folder
from goexplore.api.plans import keywords, plan_solving
from goexplore.api.run import MASTERED, start_run
from goexplore.api.runner import run_stored
from goexplore.api.scope import using_code, watched
from goexplore.envs import is_atari
from goexplore.envs.spec import EnvSpec, Factory
from goexplore.limits import GOALS, Limits, Until, parse_limits, parse_score
from goexplore.settings import gather
from goexplore.views.progress import Progress
from goexplore.workers.pool import worker_count

# In Atari: its part of the frames and the time, and its limit if neither is given.
_SHARE_OF_PHASE_1 = 0.1
_PHASE_1: Limits = {"frames": 1_000_000}


def solve(
    env: str | Factory,
    *,
    out: Location | None = None,
    db: str | None = None,
    cells: str | Callable[..., Any] | None = None,
    seed: int | None = None,
    frames: int | str | None = None,
    time: float | str | None = None,
    until: Until = None,
    success: float | str | None = None,
    workers: int | None = None,
    device: str | None = None,
    config: Location | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: bool = False,
) -> Path:
    """Train a policy that succeeds on new seeds, by searching those that it fails. Returns the job's folder.

    The arguments are those of `run`, and `until` takes success=SHARE or mean=SCORE.
    `success` is the least score of a success, in place of what the environment says.
    In Atari it is `run` and then `robustify`.
    """
    worker_count(workers)
    limits = parse_limits(frames, time, until, GOALS["solve"])
    values = gather(config, settings) | keywords(cells=cells, seed=seed)
    given = keywords(success=parse_score(success, "success"))
    with using_code(True), watched(workers, values, limits):
        if not is_atari(EnvSpec.of(env).id):
            from goexplore.training.device import find_device  # these import torch
            from robustify.solving.job import create

            env_spec, searching, for_training = plan_solving(env, values | given)
            find_device(device)
            directory = new_folder(env_spec.short_name) if out is None else Path(out)
            create(directory, reach_server(db), env_spec, searching, for_training, limits, Progress(progress).warn)
            return run_stored(directory, {}, workers, device, progress)
    limits = parse_limits(frames, time, until, GOALS["robustify"])
    budgets = {name: limit for name, limit in limits.items() if name != "success"}
    for_search = {name: math.ceil(_SHARE_OF_PHASE_1 * limit) for name, limit in budgets.items()}
    for_training = limits | {name: max(limit - for_search[name], 1) for name, limit in budgets.items()} or MASTERED
    return start_run(
        env,
        values | {f"{PHASE_2}.{name}": value for name, value in given.items()},
        {**for_search} or _PHASE_1,
        for_training,
        out,
        db,
        workers=workers,
        device=device,
        progress=progress,
    )
