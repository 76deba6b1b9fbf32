"""An agent as Phase 1's explorer. It acts after each return, and learns from each batch of rollouts."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from goexplore.agents.agent import Agent
from goexplore.agents.rollout import ActorParams
from goexplore.agents.settings import AgentSettings
from goexplore.cells.catalogue import cell_number
from goexplore.envs.simulator import Simulator
from goexplore.jobs import Clock
from goexplore.policies.policy import BEST_FILE, Policy, PolicySpec
from goexplore.training import checkpoint
from goexplore.training.checkpoint import TensorBoardLogger
from goexplore.training.collector import BehaviourPolicy, Record, combine

FOLDER = "explorer"


class AgentActor:
    """A rollout is an episode. Unless a life is lost, its end is only a cut, and the state there keeps its value."""

    def __init__(self, spec: PolicySpec) -> None:
        self._senses, self._spaces, self._behaviour = spec.senses, spec.spaces, BehaviourPolicy(spec)

    def actions(self, params: ActorParams, simulator: Simulator, rng: np.random.Generator) -> Iterator[Any]:
        self._behaviour.brief(params, rng)
        self._simulator, self._noise_seed = simulator, params.noise_seed
        self._rows: list[tuple[Any, ...]] = []
        self._choice: tuple[Any, ...] | None = None
        [self._action] = self._spaces.random_actions(1, rng)  # the screen is stale until a step has been played
        while True:
            yield simulator.controls.from_agent(self._action)
            seen = self._seen()
            actions, *estimates = self._behaviour.choose(*seen)
            self._action, self._choice = actions[0], (*seen, actions, *estimates)

    def note(self, reward: float, identity: object, is_lost: bool) -> None:
        frame = self._senses.glance_at(self._simulator)
        if self._choice is None:
            self._view = self._senses.first_view(frame)
            return
        self._view, self._is_lost = self._senses.next_view(self._view, frame), is_lost
        self._rows.append(
            (*self._choice, np.clip([reward], -1, 1, dtype=np.float32), frame[None], [cell_number(identity)])
        )

    def rollout(self) -> Record | None:
        if not self._rows:
            return None
        columns = [np.stack(column) for column in zip(*self._rows, strict=True)]
        choices, (log_probabilities, values), results = columns[:3], columns[3:5], columns[5:]
        ends = np.arange(len(values))[:, None] == len(values) - 1
        after_last = values[0] if self._is_lost else self._behaviour.values(*self._seen())
        estimates = [log_probabilities, values, np.concatenate([values[1:], after_last[None]])]
        return Record([*choices, *results, ends, ends & self._is_lost], estimates, self._noise_seed)

    def _seen(self) -> tuple[Any, Any]:
        return self._view[None], np.array([self._action])


class AgentLearner:
    def __init__(self, run: Path, spec: PolicySpec, settings: AgentSettings, frames: int, device: torch.device) -> None:
        self._directory, self._spec, self._clock = run / FOLDER, spec, Clock(0)
        self._agent = Agent(spec.spaces, settings, device)
        self.make_actor = partial(AgentActor, spec)
        if frames:
            checkpoint.load(self._directory, self._agent)
        self._board = TensorBoardLogger(self._directory, frames)

    def params(self) -> ActorParams:
        return self._agent.params()

    def measures(self) -> dict[str, float]:
        return self._agent.measures()

    def learn(self, rollouts: Sequence[Record | None]) -> None:
        if records := [each for each in rollouts if each]:
            self._agent.learn(combine(records, axis=0))

    def save(self, frames: int, is_urgent: bool) -> None:
        self._board.add(self.measures(), frames)
        if is_urgent or self._clock.is_due(checkpoint.seconds_between_saves(self._directory)):
            Policy(self._spec, self._agent.network).save(self._directory / BEST_FILE)
            checkpoint.save(self._directory, self._agent, {})

    def close(self) -> None:
        self._board.close()
