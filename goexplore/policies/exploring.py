"""An agent as Phase 1's explorer. It acts after each return, and learns from each batch of rollouts."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from goexplore.agents.agent import Agent
from goexplore.agents.experience import Briefing
from goexplore.agents.settings import AgentSettings
from goexplore.cells.numbering import cell_number
from goexplore.envs.simulator import Simulator
from goexplore.jobs import Clock
from goexplore.policies import checkpoint
from goexplore.policies.acting import Chooser, Record, combine
from goexplore.policies.board import Board
from goexplore.policies.policy import BEST_FILE, Policy, PolicySpec

FOLDER = "explorer"


class AgentPilot:
    """A rollout is an episode. Unless a life is lost, its end is only a cut, and the state there keeps its value."""

    def __init__(self, spec: PolicySpec) -> None:
        self._senses, self._spaces, self._chooser = spec.senses, spec.spaces, Chooser(spec)

    def actions(self, briefing: Briefing, simulator: Simulator, rng: np.random.Generator) -> Iterator[Any]:
        self._chooser.brief(briefing, rng)
        self._simulator, self._noise_seed = simulator, briefing.noise_seed
        self._rows: list[tuple[Any, ...]] = []
        self._choice: tuple[Any, ...] | None = None
        [self._action] = self._spaces.random_actions(1, rng)  # the screen is stale until a step has been played
        while True:
            yield simulator.controls.from_agent(self._action)
            seen = self._seen()
            actions, *estimates = self._chooser.choose(*seen)
            self._action, self._choice = actions[0], (*seen, actions, *estimates)

    def note(self, reward: float, identity: object, is_lost: bool) -> None:
        glance = self._senses.glance_at(self._simulator)
        if self._choice is None:
            self._view = self._senses.first_view(glance)
            return
        self._view, self._is_lost = self._senses.next_view(self._view, glance), is_lost
        self._rows.append(
            (*self._choice, np.clip([reward], -1, 1, dtype=np.float32), glance[None], [cell_number(identity)])
        )

    def diary(self) -> Record | None:
        if not self._rows:
            return None
        columns = [np.stack(column) for column in zip(*self._rows, strict=True)]
        choices, (log_probabilities, values), results = columns[:3], columns[3:5], columns[5:]
        ends = np.arange(len(values))[:, None] == len(values) - 1
        after_last = values[0] if self._is_lost else self._chooser.values(*self._seen())
        estimates = [log_probabilities, values, np.concatenate([values[1:], after_last[None]])]
        return Record([*choices, *results, ends, ends & self._is_lost], estimates, self._noise_seed)

    def _seen(self) -> tuple[Any, Any]:
        return self._view[None], np.array([self._action])


class AgentStudent:
    def __init__(self, run: Path, spec: PolicySpec, settings: AgentSettings, frames: int, device: torch.device) -> None:
        self._directory, self._spec, self._clock = run / FOLDER, spec, Clock(0)
        self._agent = Agent(spec.spaces, settings, device)
        self.make_pilot = partial(AgentPilot, spec)
        if frames:
            checkpoint.load(self._directory, self._agent)
        self._board = Board(self._directory, frames)

    def briefing(self) -> Briefing:
        return self._agent.briefing()

    def measures(self) -> dict[str, float]:
        return self._agent.measures()

    def learn(self, diaries: Sequence[Record | None]) -> None:
        if records := [each for each in diaries if each]:
            self._agent.learn(combine(records, axis=0))

    def save(self, frames: int, is_urgent: bool) -> None:
        self._board.add(self.measures(), frames)
        if is_urgent or self._clock.is_due(checkpoint.seconds_between_saves(self._directory)):
            Policy(self._spec, self._agent.network).save(self._directory / BEST_FILE)
            checkpoint.save(self._directory, self._agent, {})

    def close(self) -> None:
        self._board.close()
