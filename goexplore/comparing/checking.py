"""Refusing, before any job starts, what `run` or `train` would refuse."""

from archive.errors import GoExploreError
from goexplore.agents.catalogue import AGENTS
from goexplore.agents.settings import AgentSettings
from goexplore.api.conducting import EXPLORERS_AGENT, check_agent
from goexplore.api.folders import PHASE_2
from goexplore.comparing.plan import Pairing, Work
from goexplore.envs.games import find_game
from goexplore.search import job as exploring
from goexplore.settings import ExploreSettings, split_off
from robustify.settings import RobustifySettings


def check(pairing: Pairing, device: str | None) -> None:
    try:
        (_check_run if pairing.work.restores else _check_training)(pairing.work, device)
    except GoExploreError as error:
        raise GoExploreError(f"{pairing.method.name!r} in {pairing.environment.name!r}: {error}") from None


def _check_run(work: Work, device: str | None) -> None:
    for_phase_1, for_training = split_off(PHASE_2, work.settings)
    for_search, for_agent = split_off(EXPLORERS_AGENT, for_phase_1)
    chosen = exploring.resolve(ExploreSettings.parse(for_search), find_game(work.env))
    training = RobustifySettings.parse({"method": chosen.method} | for_training)
    if chosen.explorer in AGENTS:
        check_agent(work.env, AgentSettings.parse(for_agent | {"agent": chosen.explorer}), device)
    elif for_agent:
        raise GoExploreError(f"agent.{min(for_agent)} is for an explorer that learns, and {chosen.explorer} does not.")
    if work.robustify_frames:
        check_agent(work.env, training, device)


def _check_training(work: Work, device: str | None) -> None:
    from goexplore.baselines import job as training  # these import torch
    from goexplore.policies.hardware import find_device

    training.resolve(work.env, work.settings_with(seed=0))
    find_device(device)
