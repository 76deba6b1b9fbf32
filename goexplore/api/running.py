"""Starting and continuing jobs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from archive.errors import GoExploreError
from archive.reader import open_reader
from archive.writer import refuse_existing
from goexplore import names
from goexplore.agents.catalogue import AGENTS
from goexplore.agents.settings import AgentSettings
from goexplore.api.conducting import EXPLORERS_AGENT, carry_on, check_agent
from goexplore.api.folders import PHASE_2, Location, new_folder, phase_2_of
from goexplore.api.sources import trajectory_in
from goexplore.envs.games import env_id, find_game
from goexplore.limits import GOALS, Limits, Until, parse_limits
from goexplore.search import job as exploring
from goexplore.settings import ExploreSettings, gather, split_off
from goexplore.views.progress import Progress
from goexplore.workers.pool import worker_count
from robustify.settings import RobustifySettings

# Where `run --robustify` stops training, unless it is given a number of frames.
_MASTERED: Limits = {"success": 0.9}


def run(
    env: str,
    *,
    out: Location | None = None,
    frames: int | str | None = None,
    time: float | str | None = None,
    until: Until = None,
    workers: int | None = None,
    device: str | None = None,
    robustify: bool = False,
    robustify_frames: int | str | None = None,
    config: Location | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: bool = False,
) -> Path:
    """Explore a game, and return the run's folder. `settings` override those in the `config` file."""
    game, size = find_game(env), worker_count(workers)
    limits = parse_limits(frames, time, until, GOALS["explore"])
    for_phase_1, for_training = split_off(PHASE_2, gather(config, settings))
    for_search, for_agent = split_off(EXPLORERS_AGENT, for_phase_1)
    chosen = exploring.resolve(ExploreSettings.parse(for_search), game)
    training = RobustifySettings.parse({"seed": chosen.seed, "method": chosen.method} | for_training)
    plan: dict[str, Any] = {}
    if chosen.explorer in AGENTS:
        agent = AgentSettings.parse({"seed": chosen.seed} | for_agent | {"agent": chosen.explorer})
        check_agent(env_id(game), agent, device)
        plan[EXPLORERS_AGENT] = agent.model_dump()
    elif for_agent:
        raise GoExploreError(f"agent.{min(for_agent)} is for an explorer that learns, and {chosen.explorer} does not.")
    if robustify or robustify_frames is not None:
        if not limits:
            raise GoExploreError("Training starts when exploring ends, so give --frames, --time or --until.")
        check_agent(env_id(game), training, device)
        training_limits = parse_limits(robustify_frames, None) or _MASTERED
        plan[PHASE_2] = {"settings": training.model_dump(), "limits": training_limits}
    directory = new_folder(game) if out is None else Path(out)
    exploring.create(directory, env_id(game), chosen, limits, plan)
    carry_on(directory, {}, size, device, progress)
    return directory


def robustify(
    *sources: Location,
    out: Location | None = None,
    best: str = "auto",
    frames: int | str | None = None,
    time: float | str | None = None,
    until: Until = None,
    workers: int | None = None,
    device: str | None = None,
    config: Location | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: bool = False,
) -> Path:
    """Train a policy from runs or demonstration files, and return the job's folder."""
    size, limits = worker_count(workers), parse_limits(frames, time, until, GOALS["robustify"])
    in_file, given = gather(config), gather(None, settings)
    # One file may serve both phases.
    unprefixed, prefixed = split_off(PHASE_2, split_off(EXPLORERS_AGENT, in_file)[0])
    others = ExploreSettings.model_fields.keys() - {"seed", "method", "worker_timeout"}
    values = {name: value for name, value in unprefixed.items() if name not in others} | prefixed
    chosen = RobustifySettings.parse(values | _unprefixed(given))
    if not sources:
        raise GoExploreError("Give at least one run or demonstration file.")
    found = [trajectory_in(Path(source), best) for source in sources]
    directory = new_folder(f"{find_game(found[0].env)}-policy") if out is None else Path(out)
    refuse_existing(directory)

    from robustify import job as training  # imports torch

    check_agent(found[0].env, chosen, device)
    with Progress(progress) as observer:
        training.create(directory, found, chosen, limits, size, observer)
    carry_on(directory, {}, size, device, progress)
    return directory


def train(
    env: str,
    *,
    out: Location | None = None,
    start_from: Location | None = None,
    frames: int | str | None = None,
    time: float | str | None = None,
    until: Until = None,
    workers: int | None = None,
    device: str | None = None,
    config: Location | None = None,
    settings: Mapping[str, Any] | None = None,
    progress: bool = False,
) -> Path:
    """Train an agent alone, from reset, and return the job's folder. `start_from` is a job to fine-tune."""
    size, limits = worker_count(workers), parse_limits(frames, time, until, GOALS["train"])
    values = _unprefixed(gather(config, settings))

    from goexplore.api.evaluating import load_policy  # these import torch
    from goexplore.baselines import job as training
    from goexplore.policies.hardware import find_device

    spec, chosen = training.resolve(env.strip(), values)
    find_device(device)
    directory = new_folder(f"{spec.env.rpartition('/')[2]}-{chosen.agent}") if out is None else Path(out)
    training.create(directory, spec, chosen, limits, None if start_from is None else load_policy(start_from))
    carry_on(directory, {}, size, device, progress)
    return directory


def resume(
    directory: Location,
    *,
    frames: int | str | None = None,
    time: float | str | None = None,
    until: Until = None,
    workers: int | None = None,
    device: str | None = None,
    trust: bool = False,
    progress: bool = False,
) -> Path:
    """Continue a job. Once a run's Phase 2 has begun, that is the job, and new limits apply to it."""
    directory = Path(directory)
    current = phase_2_of(directory) or directory
    with open_reader(current) as reader:
        job = reader.job
    named = job.settings | job.settings.get(EXPLORERS_AGENT, {}) if job.kind == "explore" else job.settings
    planned = job.settings.get(PHASE_2, {}).get("settings", {})
    code = [each.get(name, "") for each in (named, planned) for name in ("cells", "selector", "explorer", "bonus")]
    names.require_trust(code, trust)
    carry_on(current, parse_limits(frames, time, until, GOALS[job.kind]), worker_count(workers), device, progress)
    return directory


def _unprefixed(values: Mapping[str, Any]) -> dict[str, Any]:
    """A command that trains one agent takes its settings with or without the prefix of their table."""
    return {name.removeprefix(f"{PHASE_2}.").removeprefix(f"{EXPLORERS_AGENT}."): values[name] for name in values}
