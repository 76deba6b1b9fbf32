"""Playing stored trajectories again: to watch, to check, or to hand on."""

import math
from collections.abc import Iterator
from itertools import starmap, takewhile
from pathlib import Path
from typing import Any

from archive.persistence import load_archive
from archive.reader import open_reader
from goexplore import demonstrations
from goexplore.api.folders import Location, trust_servers
from goexplore.api.scope import using_code
from goexplore.api.sources import env_spec_of, is_demonstration, refuse_empty, top_trajectories, trajectory_in
from goexplore.datasets import check_dataset, write_minari
from goexplore.demonstrations import Demonstration
from goexplore.envs.atari import NOOP
from goexplore.errors import GoExploreError
from goexplore.search.rebuild import check_cells
from goexplore.settings import ExploreSettings
from goexplore.units import parse_count
from goexplore.views.progress import Progress
from goexplore.views.video import Shot, check_video, write_video

_STEPS_OF_A_STALL_FILMED = 150  # These are ten seconds, of the five minutes after which a game is given up.


def replay(
    source: Location,
    out: Location,
    *,
    cell: int | None = None,
    top: int | None = None,
    policy: bool = False,
    latest: bool = False,
    stage: int | None = None,
    best: str = "auto",
    seed: int = 0,
    trust: bool = False,
    progress: bool = False,
) -> Path:
    """Write an MP4 or GIF of the best trajectory, a cell, the top cells, the policy, or a stage of training."""
    if sum([cell is not None, top is not None, policy or latest, stage is not None, best != "auto"]) > 1:
        raise GoExploreError("Choose only one of --cell, --top, --policy, --stage and --best.")
    source = Path(source)
    crashes: list[Exception] = []
    check_video(Path(out))
    trust_servers(trust, source)

    def counted(shots: Iterator[Shot]) -> Iterator[Shot]:
        number = 0
        try:
            for number, shot in enumerate(shots, start=1):
                observer.count(number, None, "steps filmed")
                yield shot
        except Exception as error:
            if not number or "actions_since_reset" not in vars(error):
                raise
            error.add_note(f"{out} shows the steps before that.")
            crashes.append(error)

    with using_code(trust, source), Progress(progress) as observer:
        if policy or latest:
            shots = policy_shots(source, latest, seed)
        elif stage is not None:
            shots = _stage_shots(source, stage, seed)
        elif top is not None:
            shots = _top_shots(source, parse_count(top, "top"))
        else:
            title = f"cell {cell}" if cell is not None else "demonstration" if is_demonstration(source) else "best"
            shots = _shots(trajectory_in(source, best, cell, foremost=True), title)
        write_video(Path(out), counted(shots))
        if crashes:
            raise crashes[0]
    return Path(out)


def export(
    directory: Location,
    out: Location,
    *,
    cell: int | None = None,
    top: int | None = None,
    best: str = "auto",
    format: str = "json",
    trust: bool = False,
) -> Path:
    """Write the best trajectory, or a cell's, as a demonstration or a Minari dataset. Each is checked by replay first.

    With `top`, a dataset also holds the trajectories of that many cells.
    """
    if format not in ("json", "minari") or (top is not None and format != "minari"):
        raise GoExploreError("The format is json, for one trajectory, or minari, which also takes --top.")
    source = Path(directory)
    path = Path(out)
    if format == "minari":
        check_dataset(path)
    else:
        demonstrations.OUTPUT.check(path)
    trust_servers(trust, source)
    with using_code(trust, source):
        first = trajectory_in(source, best, cell, foremost=True)
        refuse_empty(first)
        others = {} if top is None else top_trajectories(source, parse_count(top, "top"))
        found = [first, *(each for each in others.values() if each.actions and each.actions != first.actions)]
        for each in found:
            demonstrations.check(each)
        if format == "minari":
            write_minari(found, path)
        else:
            demonstrations.write(first, path)
    return path


def verify(
    directory: Location, *, sample: int | str | None = None, trust: bool = False, progress: bool = False
) -> dict[str, Any]:
    """Replay a run or a demonstration. Returns how many `cells` were checked, and a line for any `mismatches`."""
    wanted = None if sample is None else parse_count(sample, "sample")
    source = Path(directory)
    trust_servers(trust, source)
    with using_code(trust, source), Progress(progress) as observer:
        if is_demonstration(source):
            return {"cells": 0, "mismatches": list(_faults_in(demonstrations.read(source)))}
        with open_reader(source) as reader:
            reader.require_trajectories()
            env_spec = env_spec_of(reader.job)
            archive = load_archive(reader.connection)
            records = [
                Demonstration.of(env_spec, *reader.best_trajectory(name), f"The best trajectory ({name})")
                for name in archive.records
            ]
        mismatches = list(_faults_in(*records))
        total = min(wanted or len(archive.cells), len(archive.cells))
        faults = check_cells(archive, env_spec, ExploreSettings.of_stored(reader.job.settings), wanted)
        for done, fault in enumerate(faults, start=1):
            observer.count(done, total, "cells replayed")
            if fault:
                mismatches.append(fault)
    return {"cells": total, "mismatches": mismatches}


def _faults_in(*trajectories: Demonstration) -> Iterator[str]:
    for each in trajectories:
        try:
            demonstrations.check(each)
        except GoExploreError as error:
            yield str(error)


def _shots(demonstration: Demonstration, title: str) -> Iterator[Shot]:
    screen_lags = demonstration.env_spec.traits.screen_lags
    for step, (simulator, score) in enumerate(demonstrations.play(demonstration, shows=True)):
        if step or not screen_lags:
            yield Shot.of(simulator, title, score, step)
    if screen_lags:
        simulator.step(NOOP)  # This draws the last step's points.
        yield Shot.of(simulator, title, score, step)


def _top_shots(directory: Path, count: int) -> Iterator[Shot]:
    for rank, (cell, trajectory) in enumerate(top_trajectories(directory, count).items(), start=1):
        yield from _shots(trajectory, f"no. {rank}: cell {cell}")


def _stage_shots(directory: Path, stage: int, seed: int) -> Iterator[Shot]:
    from goexplore.api.evaluate import check_seed, find_policy  # These import torch.
    from robustify.attempts import attempts_at

    return starmap(Shot.of, attempts_at(find_policy(directory, latest=True).parent, stage, check_seed(seed)))


def policy_shots(directory: Path, latest: bool = False, seed: int = 0, trims: bool = True) -> Iterator[Shot]:
    """An episode as `evaluate` plays it. One that `trims` a stall plays it twice, to know where that begins."""
    from goexplore.api.evaluate import check_seed, read_policy  # These import torch.
    from goexplore.policies.evaluation import STALL_STEPS, Evaluator, episode_seeds

    evaluator = Evaluator(read_policy(directory, latest)[0], STALL_STEPS, shows=True)
    eval_config = evaluator.env.eval_config
    [seed] = episode_seeds(check_seed(seed), 1, eval_config)
    title = f"policy, {eval_config.describe_noise()}"
    last = math.inf
    if trims and (result := evaluator.evaluate(seed)).stalled:
        last = result.steps - STALL_STEPS + _STEPS_OF_A_STALL_FILMED
    for now in takewhile(lambda now: now.steps <= last, evaluator.play(seed)):
        yield Shot.of(evaluator.env.simulator, title, now.score, now.steps)
