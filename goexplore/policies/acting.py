"""The workers' half of training: play a few games for a few steps with given weights."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from goexplore.agents.ppo import Experience
from goexplore.envs.simulator import Bytes
from goexplore.policies.policy import PolicySpec, sample

Weights = dict[str, NDArray[Any]]


class Step(NamedTuple):
    reward: float
    ended: bool = False
    cut_short: bool = False  # it ended although play could have gone on, so the next state still has a value


class Game(Protocol):
    """One episode after another. Between tasks it is put away as plain data, so any worker can go on."""

    view: Bytes
    last_action: int

    def take_up(self, paused: Any, plan: Any, rng: np.random.Generator) -> None:
        """Continue a paused episode, or with None begin one. The plan says where episodes begin."""

    def step(self, action: int) -> Step: ...

    def begin(self) -> None: ...

    def put_away(self) -> tuple[Any, list[Any], int]:
        """The paused episode, and the reports and frames since `take_up`."""


class Played(NamedTuple):
    columns: list[NDArray[Any]]  # the fields of an Experience
    paused: list[Any]
    reports: list[Any]
    frames: int


class Actor:
    def __init__(self, spec: PolicySpec, make_game: Callable[[], Game]) -> None:
        torch.set_num_threads(1)
        self._network, self._make_game = spec.network(), make_game
        self._games: list[Game] = []

    @torch.inference_mode()
    def play(self, weights: Weights, paused: list[Any], plan: Any, steps: int, seed: list[int]) -> Played:
        self._network.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
        self._games += [self._make_game() for _ in paused[len(self._games) :]]
        rng, games = np.random.default_rng(seed), self._games[: len(paused)]
        for game, episode in zip(games, paused, strict=True):
            game.take_up(episode, plan, rng)

        rows = []
        rewards, final_values = np.zeros((2, steps, len(games)), np.float32)
        ends = np.zeros((steps, len(games)), bool)
        for at in range(steps):
            views, last_actions, logits, values = self._look(games)
            actions = sample(logits, rng)
            log_probabilities = logits.log_softmax(1).numpy()[range(len(games)), actions]
            rows.append((views, last_actions, actions, log_probabilities, values))
            for number, (game, action) in enumerate(zip(games, actions.tolist(), strict=True)):
                rewards[at, number], ends[at, number], cut_short = game.step(action)
                if cut_short:
                    final_values[at, number] = self._look([game])[-1][0]
                if ends[at, number]:
                    game.begin()

        columns = [np.stack(column) for column in zip(*rows, strict=True)]
        following = np.concatenate([columns[-1][1:], self._look(games)[-1][None]])
        episodes, reports, frames = zip(*(game.put_away() for game in games), strict=True)
        columns += [rewards, np.where(ends, final_values, following), ends]
        return Played(columns, list(episodes), [report for each in reports for report in each], sum(frames))

    def _look(self, games: Sequence[Game]) -> tuple[Bytes, NDArray[np.int64], torch.Tensor, NDArray[np.float32]]:
        views, last_actions = np.stack([game.view for game in games]), np.array([game.last_action for game in games])
        logits, values = self._network(torch.from_numpy(views), torch.from_numpy(last_actions))
        return views, last_actions, logits, values.numpy()


def combine(played: Sequence[Played]) -> Experience:
    parts = zip(*(each.columns for each in played), strict=True)
    return Experience(*(torch.from_numpy(np.concatenate(part, axis=1)) for part in parts))
