"""Playing stored trajectories again: to watch, to check, or to hand on."""

from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

from archive import database
from archive.persistence import load_archive
from archive.reader import open_reader
from goexplore import demonstrations
from goexplore.api.folders import Location
from goexplore.api.scope import using_code
from goexplore.api.sources import is_demonstration, recipe_of, top_trajectories, trajectory_in
from goexplore.datasets import write_minari
from goexplore.demonstrations import Demonstration
from goexplore.errors import GoExploreError
from goexplore.search.job import stored_settings
from goexplore.search.rebuild import check_cells
from goexplore.units import parse_count
from goexplore.views.progress import Progress
from goexplore.views.video import Shot, write_video

_STEPS_OF_A_STALL_FILMED = 150  # ten seconds of the five minutes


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

    def counted(shots: Iterator[Shot]) -> Iterator[Shot]:
        for number, shot in enumerate(shots, start=1):
            observer.count(number, None, "steps filmed")
            yield shot

    with using_code(trust, source), Progress(progress) as observer:
        if policy or latest:
            shots = _policy_shots(source, latest, seed)
        elif stage is not None:
            shots = _stage_shots(source, stage, seed)
        elif top is not None:
            shots = _top_shots(source, parse_count(top, "top"))
        else:
            title = f"cell {cell}" if cell is not None else "demonstration" if is_demonstration(source) else "best"
            shots = _shots(trajectory_in(source, best, cell), title)
        write_video(Path(out), counted(shots))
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
    if Path(out).name == database.FILE_NAME:
        raise GoExploreError(f"{out} is the name of a run's database. Choose another, such as demo.json.")
    with using_code(trust, directory):
        found = [trajectory_in(Path(directory), best, cell)]
        if not found[0].actions:
            raise GoExploreError(
                f"{found[0].source} has no actions: it is the start. Explore further, or choose a cell."
            )
        if top is not None:
            others = top_trajectories(Path(directory), parse_count(top, "top")).values()
            found += [each for each in others if each.actions and each.actions != found[0].actions]
        for each in found:
            demonstrations.check(each)
        if format == "minari":
            write_minari(found, Path(out))
        else:
            demonstrations.write(found[0], Path(out))
    return Path(out)


def verify(
    directory: Location, *, sample: int | str | None = None, trust: bool = False, progress: bool = False
) -> dict[str, Any]:
    """Replay a run from reset. Returns how many `cells` were checked, and a line for each of the `mismatches`."""
    wanted = None if sample is None else parse_count(sample, "sample")
    with using_code(trust, directory), open_reader(Path(directory)) as reader:
        reader.require_archive()
        recipe, settings = recipe_of(reader.job), stored_settings(reader.job.settings)
        archive = load_archive(reader.connection)
        records = [
            Demonstration.of(recipe, *reader.best_trajectory(name), f"The best trajectory ({name})")
            for name in archive.records
        ]
    total = min(wanted or len(archive.cells), len(archive.cells))
    mismatches = []
    with using_code(trust, directory), Progress(progress) as observer:
        for record in records:
            try:
                demonstrations.check(record)
            except GoExploreError as error:
                mismatches.append(str(error))
        for done, fault in enumerate(check_cells(archive, recipe, settings, wanted), start=1):
            observer.count(done, total, "cells replayed")
            if fault:
                mismatches.append(fault)
    return {"cells": total, "mismatches": mismatches}


def _shots(demonstration: Demonstration, title: str) -> Iterator[Shot]:
    is_atari = demonstration.recipe.is_atari
    for step, (simulator, score) in enumerate(demonstrations.play(demonstration, shows=True)):
        if step or not is_atari:  # a game's screen may be blank until it has been played
            yield Shot(simulator.rgb, title, score, step, is_atari)


def _top_shots(directory: Path, count: int) -> Iterator[Shot]:
    for rank, (cell, trajectory) in enumerate(top_trajectories(directory, count).items(), start=1):
        yield from _shots(trajectory, f"no. {rank}: cell {cell}")


def _stage_shots(directory: Path, stage: int, seed: int) -> Iterator[Shot]:
    from goexplore.api.evaluate import (
        check_seed,  # these import torch
        find_policy,
    )
    from robustify.video import attempts_at

    return attempts_at(find_policy(directory, latest=True).parent, stage, check_seed(seed))


def _policy_shots(directory: Path, latest: bool, seed: int) -> Iterator[Shot]:
    from goexplore.api.evaluate import (
        check_seed,  # these import torch
        read_policy,
    )
    from goexplore.policies.evaluation import STALL_STEPS, Evaluator, episode_seeds

    evaluator = Evaluator(read_policy(directory, latest)[0], STALL_STEPS, shows=True)
    conditions = evaluator.env.conditions
    [seed] = episode_seeds(check_seed(seed), 1, conditions)
    result, title = evaluator.evaluate(seed), f"policy, {conditions.describe_noise()}"
    last = result.steps - STALL_STEPS + _STEPS_OF_A_STALL_FILMED if result.stalled else result.steps
    for now in takewhile(lambda now: now.steps <= last, evaluator.play(seed)):
        yield Shot(evaluator.env.simulator.rgb, title, now.score, now.steps, conditions.recipe.is_atari)
