"""Finding a user's file from its stored path, after the project that holds it and the job has been copied or moved."""

import filecmp
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path, PureWindowsPath

from archive.layout import PHASE_2, is_jobs_folder, read_origin
from goexplore.errors import GoExploreError


def locate(stored: str, near: Sequence[Path]) -> Path:
    """`near` are the jobs and demonstrations in hand. A job's own copy of the file comes before the stored path."""
    path = Path(stored)
    for job in (each for folder in near for each in _both_phases(folder)):
        if (copy := own_copy(stored, job)) != path:
            return copy
    if path.is_file():
        return path
    parts = _parts(stored)
    folders = [*(each for folder in near for each in _upward_from(folder)), Path.cwd()]
    moved = (folder.joinpath(*parts[first:]) for first in range(1, len(parts)) for folder in folders)
    return next(filter(Path.is_file, moved), path)


def own_copy(stored: str, place: Path) -> Path:
    """The file that was copied along with this job or demonstration, or else the stored one."""
    path = Path(stored)
    origin = read_origin(place)
    if origin == str(place):
        return path
    if origin and (copy := _placed_as_before(stored, origin, place)) and copy != path:
        return copy
    # A demonstration has no origin, and a job may lack one. A namesake is then a copy if the original project has
    # this job in the same place.
    namesakes = list(_namesakes(path, place))
    for namesake, twin in namesakes:
        if is_jobs_folder(twin) or twin.is_file():
            return namesake
    # A namesake within the job's own folder is only its user's note of what was run.
    job = place.parent if place.name == PHASE_2 else place
    rival = next((each for each, _ in namesakes if not each.is_relative_to(job)), None)
    if origin or not rival or not path.is_file() or place.is_relative_to(path.parent):
        return path
    if not filecmp.cmp(rival, path, shallow=False):
        raise GoExploreError(
            f"{place} was made with {path}, but it lies beside {rival}, which differs. "
            "Rename the one that it should not run."
        )
    return rival


def _both_phases(folder: Path) -> list[Path]:
    """A run and its Phase 2 name the same files, although only one of them may have been made before the copy."""
    other = folder.parent if folder.name == PHASE_2 else folder / PHASE_2
    return list(filter(is_jobs_folder, (folder, other)))


def _placed_as_before(stored: str, origin: str, place: Path) -> Path | None:
    """The project is the folder that held both the file and the job."""
    parts = _parts(stored)
    shared = takewhile(lambda pair: pair[0] == pair[1], zip(parts[:-1], _parts(origin), strict=False))
    within_project = parts[max(len(list(shared)), 1) :]
    return next(filter(Path.is_file, (folder.joinpath(*within_project) for folder in _upward_from(place))), None)


def _namesakes(path: Path, place: Path) -> Iterator[tuple[Path, Path]]:
    """Files around the place whose paths end like this one, each with where the place would be in the original."""
    for folder in takewhile(lambda each: not path.is_relative_to(each), _upward_from(place)):
        for project in reversed(path.parents):
            if (namesake := folder / path.relative_to(project)).is_file():
                yield namesake, project / place.relative_to(folder)


def _upward_from(place: Path) -> list[Path]:
    return [place, *place.parents[:-1]]


def _parts(path: str) -> tuple[str, ...]:
    return PureWindowsPath(path).parts  # which takes both kinds of slash
