"""Where the rounds are played."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch

from goexplore.agents.experience import Briefing
from goexplore.baselines.games import AtariGame, OtherGame
from goexplore.baselines.settings import TrainSettings
from goexplore.policies.acting import Actor, Played
from goexplore.policies.hardware import torch_threads, workers_for
from goexplore.policies.policy import PolicySpec
from goexplore.workers.pool import Pool, Task

CPU = torch.device("cpu")

PlayRound = Callable[[Briefing], list[Played]]


@contextmanager
def players(spec: PolicySpec, settings: TrainSettings, workers: int, device: torch.device = CPU) -> Iterator[PlayRound]:
    if not spec.senses.is_atari:
        with torch_threads(1):  # these networks are too small to gain from more
            yield _InThisProcess(spec, settings).play
        return
    size = workers_for(settings.games, workers)
    build = partial(Actor, spec, partial(AtariGame, spec, settings.knowledge), settings.counts_cells)
    in_turns = spec.senses.obs == "pixels" and device.type == "cpu"
    with Pool(build, size, settings.worker_timeout) as pool, torch_threads(workers if in_turns else workers - size):
        yield _InWorkers(pool, settings, in_turns).play


class _InThisProcess:
    def __init__(self, spec: PolicySpec, settings: TrainSettings) -> None:
        self._actor, self._steps = Actor(spec, partial(OtherGame, spec), settings.counts_cells), settings.steps
        self._paused: list[Any] = [None] * settings.games

    def play(self, briefing: Briefing) -> list[Played]:
        played = self._actor.play(briefing, self._paused, None, self._steps, [briefing.noise_seed])
        self._paused = played.paused
        return [played]


class _InWorkers:
    """They play the next round while the agent learns from this one.

    But on a CPU, learning from pixels takes far longer than playing. Then the two take turns, each with every core.
    """

    def __init__(self, pool: Pool, settings: TrainSettings, in_turns: bool) -> None:
        self._pool, self._settings, self._in_turns = pool, settings, in_turns
        self._paused: list[list[Any]] = [
            [None] * len(games) for games in np.array_split(range(settings.games), pool.size)
        ]
        self._tasks: list[Task] = []

    def play(self, briefing: Briefing) -> list[Played]:
        if self._in_turns or not self._tasks:
            self._submit(briefing, self._paused, is_first=True)
        played: list[Played] = [self._pool.result(task) for task in self._tasks]
        self._paused = [each.paused for each in played]
        if not self._in_turns:
            self._submit(briefing, self._paused, is_first=False)
        return played

    def _submit(self, briefing: Briefing, paused: list[list[Any]], is_first: bool) -> None:
        steps, seed = self._settings.steps, [briefing.noise_seed, is_first]
        self._tasks = [
            self._pool.submit("play", briefing, episodes, None, steps, [*seed, number])
            for number, episodes in enumerate(paused)
        ]
