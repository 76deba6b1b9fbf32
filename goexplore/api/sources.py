"""Finding the trajectory that a user means."""

from pathlib import Path

from archive import database
from archive.persistence import load_archive
from archive.reader import JobRecord, open_reader
from archive.trajectories import Segment, State
from goexplore import demonstrations
from goexplore.demonstrations import Demonstration
from goexplore.envs.spec import EnvSpec
from goexplore.errors import GoExploreError


def is_demonstration(source: Path) -> bool:
    if source.is_dir() or source.name == database.FILE_NAME:
        return False
    return source.exists() or source.suffix.lower() == ".json"


def env_spec_of(job: JobRecord) -> EnvSpec:
    env_spec = EnvSpec.of_job(job)
    env_spec.check()
    return env_spec


def trajectory_in(source: Path, best: str = "auto", cell: int | None = None, foremost: bool = False) -> Demonstration:
    """Phase 2 wants the best score. What is watched or handed on is the `foremost`, which may be the way to a goal."""
    if cell is not None and best != "auto":
        raise GoExploreError("Choose either --cell or --best.")
    if cell is None and is_demonstration(source):
        return demonstrations.read(source)
    with open_reader(source) as reader:
        if cell is not None:
            actions, score = reader.cell_trajectory(cell)
        else:
            actions, score = (
                reader.foremost_trajectory() if foremost and best == "auto" else reader.best_trajectory(best)
            )
        name = f"The best trajectory in {source}" if cell is None else f"Cell {cell} of {source}"
        return Demonstration.of(env_spec_of(reader.job), actions, score, name)


def top_trajectories(directory: Path, count: int) -> dict[int, Demonstration]:
    """By cell. They come from one reading, as a running search may replace cells."""
    with open_reader(directory) as reader:
        env_spec = env_spec_of(reader.job)
        cells = reader.top_cells(count)
        return {cell: Demonstration.of(env_spec, *reader.cell_trajectory(cell), f"Cell {cell}") for cell in cells}


def states_in(source: Path, wanted: EnvSpec) -> tuple[EnvSpec, list[State]]:
    """The ends of all of a run's trajectories, or of a demonstration, which must be of the `wanted` environment."""

    def require(env: str) -> str:
        if (found := EnvSpec(id=env).short_name) != wanted.short_name:
            raise GoExploreError(f"{source} is of {found}, not {wanted.short_name}.")
        return wanted.id  # it may have moved since

    if is_demonstration(source):
        demo = demonstrations.read(source, require)
        require(demo.env_spec.id)
        return demo.env_spec, [State(Segment(0, None, 0, demo.actions), len(demo.actions), demo.score)]
    with open_reader(source) as reader:
        reader.require_trajectories()
        require(reader.job.env)
        archive = load_archive(reader.connection)
        return EnvSpec.of_job(reader.job), [*(cell.state for cell in archive.cells.values()), *archive.records.values()]


def refuse_empty(trajectory: Demonstration) -> None:
    if not trajectory.actions:
        raise GoExploreError(f"{trajectory.source} has no actions: it is the start. Explore further, or choose a cell.")
