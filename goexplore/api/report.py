"""Writing a page about jobs. It only reads them."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from archive.reader import JobRecord, Reader, open_reader
from goexplore.agents.settings import AgentSettings, TrainSettings
from goexplore.api.folders import Location, phase_2_of, trust_servers
from goexplore.api.plans import EXPLORERS_AGENT
from goexplore.api.replay import policy_shots
from goexplore.api.scope import using_code
from goexplore.api.sources import env_spec_of
from goexplore.envs.simulator import make_simulator
from goexplore.envs.spec import EnvSpec
from goexplore.errors import GoExploreError
from goexplore.settings import ExploreSettings, Settings
from goexplore.training.returning.settings import ReturnSettings
from goexplore.views.report.commands import Commands
from goexplore.views.report.page import Budget, check_page
from goexplore.views.report.sections import Subject, write_report
from robustify.settings import RobustifySettings
from robustify.solving.settings import SEARCH, SEARCH_DEFAULTS, SOLVE, SolveSettings

_DECIDE_DEFAULTS = ("method", "agent", "learner", "bonus", "encoder")


def report(*directories: Location, out: Location, trust: bool = False) -> Path:
    """Write one self-contained HTML page about these jobs, which may still be running, and return its path.

    Each chart is also written as SVG and CSV, into a folder beside the page. A run's Phase 2 comes with it.
    A run whose environment is a user's code has pictures only with `trust`.
    """
    if not directories:
        raise GoExploreError("Give at least one job's folder.")
    check_page(Path(out), "report.html")
    trust_servers(trust, *directories)
    folders: dict[Path, Path] = {}
    for directory in map(Path, directories):
        for folder in filter(None, [directory, phase_2_of(directory)]):
            folders.setdefault(folder.resolve(), folder)
    with ExitStack() as stack:
        readers = [stack.enter_context(open_reader(folder)) for folder in folders.values()]
        write_report(Path(out), [_subject(reader, trust) for reader in readers], Budget())
    return Path(out)


def _subject(reader: Reader, trust: bool) -> Subject:
    job = reader.job
    names_code = ":" in job.env + job.settings.get("cells", "")
    commands = Commands(reader, _chosen_settings(job), trusts=trust and names_code)
    has_policy = job.kind != "explore" or job.returns_by_policy
    play = partial(policy_shots, reader.directory, trims=False)
    return Subject(
        reader,
        commands,
        partial(using_code, trust, reader.directory),
        lambda: make_simulator(env_spec_of(job), shows=True),
        play if has_policy else None,
    )


def _chosen_settings(job: JobRecord) -> dict[str, Any]:
    """The fewest settings that give a new job the stored ones."""
    env_spec, stored = EnvSpec.of_job(job), job.settings
    if job.kind == "robustify":  # its environment comes with its demonstrations
        stored = RobustifySettings.in_effect(stored, env_spec.is_atari)
        return _not_default(RobustifySettings, stored, {}, env_spec.is_atari)
    models: dict[str, type[Settings]] = {"explore": ExploreSettings, "solve": SolveSettings, "train": TrainSettings}
    chosen = _not_default(models[job.kind], stored, {}, env_spec.is_atari)
    if job.kind == "solve":
        shared = ExploreSettings.model_fields.keys() - {"seed", "worker_timeout"}
        chosen = {f"{SOLVE}.{name}" if name in shared else name: value for name, value in chosen.items()}
        chosen |= _not_default(ExploreSettings, stored[SEARCH], SEARCH_DEFAULTS, is_atari=False)
    if job.returns_by_policy:
        chosen |= _not_default(ReturnSettings, stored[EXPLORERS_AGENT], {"seed": stored["seed"]}, env_spec.is_atari)
    elif job.kind == "explore" and EXPLORERS_AGENT in stored:
        implied_by_run = {"seed": stored["seed"], "agent": stored["explorer"]}
        of_agent = _not_default(AgentSettings, stored[EXPLORERS_AGENT], implied_by_run, env_spec.is_atari)
        chosen |= {f"{EXPLORERS_AGENT}.{name}": value for name, value in of_agent.items()}
    return chosen | {f"env.{name}": value for name, value in env_spec.kwargs.items()}


def _not_default(
    model: type[Settings], stored: Mapping[str, Any], implied: Mapping[str, Any], is_atari: bool
) -> dict[str, Any]:
    def differing(given: Mapping[str, Any]) -> dict[str, Any]:
        try:
            defaults = model.parse({**implied, **given}, is_atari).model_dump()
        except GoExploreError:  # its agent is from a package that is not installed here, so its defaults are unknown
            defaults = dict.fromkeys(model.model_fields)
        return {name: stored[name] for name, default in defaults.items() if stored.get(name, default) != default}

    chosen: dict[str, Any] = {}
    for name in _DECIDE_DEFAULTS:
        if name in differing(chosen):
            chosen[name] = stored[name]
    chosen |= differing(chosen)
    if chosen.get("obs") == "vector":  # the environment decides that, and the flag does not offer it
        del chosen["obs"]
    return chosen
