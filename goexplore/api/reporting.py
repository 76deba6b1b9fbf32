"""Writing a page about jobs. It only reads them."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from archive.errors import GoExploreError
from archive.reader import Job, open_reader
from goexplore.agents.settings import AgentSettings
from goexplore.api.folders import Location, phase_2_of
from goexplore.baselines.settings import TrainSettings
from goexplore.envs.atari import Atari
from goexplore.settings import ExploreSettings, Settings
from goexplore.views.report.assembling import Subject, write_report
from goexplore.views.report.budget import Budget
from goexplore.views.report.page import check_page_name
from robustify.settings import RobustifySettings

_MODELS: dict[str, type[Settings]] = {
    "explore": ExploreSettings,
    "robustify": RobustifySettings,
    "train": TrainSettings,
}
_DECIDE_DEFAULTS = ("method", "agent", "learner", "bonus")


def report(*directories: Location, out: Location) -> Path:
    """Write one self-contained HTML page about these jobs, which may still be running, and return its path."""
    if not directories:
        raise GoExploreError("Give at least one job's folder.")
    check_page_name(Path(out))
    folders: dict[Path, Path] = {}
    for directory in map(Path, directories):
        for folder in filter(None, [directory, phase_2_of(directory)]):
            folders.setdefault(folder.resolve(), folder)
    with ExitStack() as stack:
        readers = [stack.enter_context(open_reader(folder)) for folder in folders.values()]
        subjects = [Subject(each, _chosen_settings(each.job), partial(Atari, each.job.env)) for each in readers]
        write_report(Path(out), subjects, Budget())
    return Path(out)


def _chosen_settings(job: Job) -> dict[str, Any]:
    """The fewest settings that give a new job the stored ones."""
    chosen = _not_default(_MODELS[job.kind], job.settings, {})
    if job.kind == "explore" and "agent" in job.settings:
        implied = {"seed": job.settings["seed"], "agent": job.settings["explorer"]}
        of_agent = _not_default(AgentSettings, job.settings["agent"], implied)
        chosen |= {f"agent.{name}": value for name, value in of_agent.items()}
    return chosen


def _not_default(model: type[Settings], stored: Mapping[str, Any], implied: Mapping[str, Any]) -> dict[str, Any]:
    def differing(given: Mapping[str, Any]) -> dict[str, Any]:
        defaults = model.parse({**implied, **given}).model_dump()
        return {name: stored[name] for name, default in defaults.items() if stored.get(name, default) != default}

    chosen: dict[str, Any] = {}
    for name in _DECIDE_DEFAULTS:
        if name in differing(chosen):
            chosen[name] = stored[name]
    return chosen | differing(chosen)
