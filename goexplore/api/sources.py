"""Finding the trajectory that a user means."""

from pathlib import Path

from archive import database
from archive.reader import JobRecord, open_reader
from goexplore import demonstrations
from goexplore.demonstrations import Demonstration
from goexplore.envs.spec import Recipe
from goexplore.errors import GoExploreError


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
