"""Whole episodes from reset. Each reports its score when it ends."""

from itertools import count
from typing import Any, NamedTuple

import numpy as np

from goexplore.cells.catalogue import cell_number, cells_to_count, observations_to_count
from goexplore.envs.atari import MOST_OPENING_NOOPS, NOOP, Atari, sticky_frames
from goexplore.envs.gym import GymSimulator
from goexplore.policies.policy import PolicySpec
from goexplore.policies.preprocessing import Array
from goexplore.training.collector import Step


class Paused(NamedTuple):
    snapshot: bytes
    view: Array
    last_action: int
    held_action: int
    score: float


class AtariGame:
    """As `evaluate` plays it: sticky actions, a wait at the start, and all lives. Rewards are clipped to ±1."""

    view: Array
    last_action: int

    def __init__(self, spec: PolicySpec, knowledge: bool) -> None:
        self._senses, self._simulator = spec.senses, Atari(spec.env)
        self._start = self._simulator.snapshot()  # a reset would reload the ROM
        self._cells = cells_to_count(spec.env, knowledge, self._simulator)

    def take_up(self, paused: Paused | None, plan: None, rng: np.random.Generator) -> None:
        self._rng, self._simulator.frames = rng, 0
        self._scores: list[float] = []
        if paused is None:
            self.begin()
        else:
            snapshot, self.view, self.last_action, self._held_action, self._score = paused
            self._simulator.restore(snapshot)

    def begin(self) -> None:
        self._simulator.restore(self._start)
        waits = self._rng.integers(1, MOST_OPENING_NOOPS + 1)  # one at least, to draw the screen
        self._score = sum(self._simulator.step(NOOP)[0] for _ in range(waits))
        self.view = self._senses.first_view(self._senses.glance_at(self._simulator))
        self.last_action = self._held_action = NOOP

    def step(self, action: int) -> Step:
        frames = sticky_frames(self._held_action, action, self._rng)
        points, is_over = self._simulator.play_frames(frames)
        self.view = self._senses.next_view(self.view, self._senses.glance_at(self._simulator))
        self._held_action, self.last_action = frames[-1], action
        self._score += points
        if is_over:
            self._scores.append(self._score)
        return Step(min(max(points, -1), 1), is_over, truncated=is_over and not self._simulator.has_terminated)

    def cell(self) -> int:
        return cell_number(self._cells.identify(self._simulator))

    def put_away(self) -> tuple[Paused, list[float], int]:
        paused = Paused(self._simulator.snapshot(), self.view, self.last_action, self._held_action, self._score)
        return paused, self._scores, self._simulator.frames


class OtherGame:
    """It is never put away as data, so it stays in one process, keeps its own episode, and need not be restorable."""

    view: Array
    last_action: Any

    def __init__(self, spec: PolicySpec) -> None:
        assert spec.conditions is not None
        self._senses, self._simulator = spec.senses, GymSimulator(spec.conditions.recipe)
        self._cells = observations_to_count(spec.senses.parts)

    def take_up(self, paused: Any, plan: None, rng: np.random.Generator) -> None:
        self._scores: list[float] = []
        self._simulator.frames = 0
        if paused is None:
            self._seeds = count(int(rng.integers(2**31, 2**32)))  # far from those of `evaluate`
            self.begin()

    def begin(self) -> None:
        self._simulator.reset(next(self._seeds))
        self.view = self._senses.first_view(self._senses.glance_at(self._simulator))
        self.last_action, self._score = self._simulator.controls.at_rest, 0.0

    def step(self, action: Any) -> Step:
        simulator = self._simulator
        reward, ended = simulator.step(simulator.controls.from_agent(action))
        self.view, self.last_action = self._senses.next_view(self.view, self._senses.glance_at(simulator)), action
        self._score += reward
        if ended:
            self._scores.append(self._score)
        return Step(reward, ended, truncated=ended and not simulator.has_terminated)

    def cell(self) -> int:
        return cell_number(self._cells.identify(self._simulator))

    def put_away(self) -> tuple[bool, list[float], int]:
        return True, self._scores, self._simulator.frames
