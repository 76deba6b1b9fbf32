"""Where the rounds are played."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from goexplore.agents.experience import Briefing
from goexplore.baselines.games import AtariGame, OtherGame
from goexplore.baselines.settings import TrainSettings
from goexplore.policies.acting import Actor, Played
from goexplore.policies.hardware import torch_threads, workers_for
from goexplore.policies.policy import PolicySpec
from goexplore.workers.pool import Pool, Task

PlayRound = Callable[[Briefing], list[Played]]


@contextmanager
def players(spec: PolicySpec, settings: TrainSettings, workers: int) -> Iterator[PlayRound]:
    if not spec.senses.is_atari:
        with torch_threads(1):  # these networks are too small to gain from more
            yield _InThisProcess(spec, settings).play
        return
    size = workers_for(settings.games, workers)
    build = partial(Actor, spec, partial(AtariGame, spec, settings.knowledge), settings.counts_cells)
    with Pool(build, size, settings.worker_timeout) as pool, torch_threads(workers - size):
        yield _InWorkers(pool, settings).play


class _InThisProcess:
    def __init__(self, spec: PolicySpec, settings: TrainSettings) -> None:
        self._actor, self._steps = Actor(spec, partial(OtherGame, spec), settings.counts_cells), settings.steps
        self._paused: list[Any] = [None] * settings.games

    def play(self, briefing: Briefing) -> list[Played]:
        played = self._actor.play(briefing, self._paused, None, self._steps, [briefing.noise_seed])
        self._paused = played.paused
        return [played]


class _InWorkers:
    """They play the next round while the agent learns from this one."""

    def __init__(self, pool: Pool, settings: TrainSettings) -> None:
        self._pool, self._settings = pool, settings
        self._tasks: list[Task] = []

    def play(self, briefing: Briefing) -> list[Played]:
        if not self._tasks:
            shares = np.array_split(range(self._settings.games), self._pool.size)
            self._submit(briefing, [[None] * len(games) for games in shares], is_first=True)
        played: list[Played] = [self._pool.result(task) for task in self._tasks]
        self._submit(briefing, [each.paused for each in played], is_first=False)
        return played

    def _submit(self, briefing: Briefing, paused: list[list[Any]], is_first: bool) -> None:
        steps, seed = self._settings.steps, [briefing.noise_seed, is_first]
        self._tasks = [
            self._pool.submit("play", briefing, episodes, None, steps, [*seed, number])
            for number, episodes in enumerate(paused)
        ]
