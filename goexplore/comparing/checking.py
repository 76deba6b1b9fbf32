"""Refusing, before any job starts, what `run` or `train` would refuse."""

from archive.errors import GoExploreError
from goexplore.api.planning import plan_run
from goexplore.comparing.plan import Pairing, Work
from goexplore.limits import parse_limits


def check(pairing: Pairing, device: str | None) -> None:
    try:
        (_check_run if pairing.work.restores else _check_training)(pairing.work, device)
    except GoExploreError as error:
        raise GoExploreError(f"{pairing.method.name!r} in {pairing.environment.name!r}: {error}") from None


def _check_run(work: Work, device: str | None) -> None:
    plan_run(work.env, work.settings, parse_limits(work.robustify_frames, None), device)


def _check_training(work: Work, device: str | None) -> None:
    from goexplore.baselines import job as training  # these import torch
    from goexplore.policies.hardware import find_device

    training.resolve(work.env, work.settings_with(seed=0))
    find_device(device)
