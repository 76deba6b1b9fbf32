"""Where jobs live, and finding the trajectory that a user means."""

import os
from datetime import datetime
from itertools import count
from pathlib import Path

from archive import database
from archive.reader import JobRecord, open_reader
from goexplore import demonstrations
from goexplore.demonstrations import Demonstration
from goexplore.envs.spec import Recipe
from goexplore.errors import GoExploreError

Location = str | os.PathLike[str]

PHASE_2 = "robustify"


def new_folder(name: str) -> Path:
    """A name in `runs/` that is not taken."""
    stem = f"{name}-{datetime.now():%Y%m%d-%H%M%S}"
    for attempt in count(1):
        folder = Path("runs", stem if attempt == 1 else f"{stem}-{attempt}")
        if not folder.exists():
            break
    return folder


def phase_2_of(directory: Path) -> Path | None:
    return directory / PHASE_2 if database.holds_job(directory / PHASE_2) else None


def is_demonstration(source: Path) -> bool:
    if source.is_dir() or source.name == database.FILE_NAME:
        return False
    return source.exists() or source.suffix.lower() == ".json"


def recipe_of(job: JobRecord) -> Recipe:
    recipe = Recipe.of_job(job)
    recipe.check()
    return recipe


def trajectory_in(source: Path, best: str = "auto", cell: int | None = None) -> Demonstration:
    if cell is not None and best != "auto":
        raise GoExploreError("Choose either --cell or --best.")
    if cell is None and is_demonstration(source):
        return demonstrations.read(source)
    with open_reader(source) as reader:
        actions, score = reader.best_trajectory(best) if cell is None else reader.cell_trajectory(cell)
        name = f"The best trajectory in {source}" if cell is None else f"Cell {cell} of {source}"
        return Demonstration.of(recipe_of(reader.job), actions, score, name)


def top_trajectories(directory: Path, count: int) -> dict[int, Demonstration]:
    """By cell. They come from one reading, as a running search may replace cells."""
    with open_reader(directory) as reader:
        cells, recipe = reader.top_cells(count), recipe_of(reader.job)
        return {cell: Demonstration.of(recipe, *reader.cell_trajectory(cell), f"Cell {cell}") for cell in cells}
