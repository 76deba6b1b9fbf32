"""The players' half of training: play a few games for a few steps, as briefed."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch

from goexplore.agents.networks import Choice, ExplorationNoise
from goexplore.agents.rollout import ActorParams, Estimates, Experience, RolloutBatch
from goexplore.policies.policy import PolicySpec
from goexplore.policies.preprocessing import Array


class Step(NamedTuple):
    reward: float
    ended: bool = False
    truncated: bool = False  # it ended although play could have gone on, so the next state still has a value


class Game(Protocol):
    """One episode after another. Between tasks it is put away as plain data, so any worker can go on."""

    view: Array
    last_action: Any  # an int, or float32 [dimensions] if actions are continuous

    def take_up(self, paused: Any, plan: Any, rng: np.random.Generator) -> None:
        """Continue a paused episode, or with None begin one. The plan says where episodes begin."""

    def step(self, action: Any) -> Step:
        """A continuous action may lie outside -1 to 1. The game clips it, and then scales it."""

    def cell(self) -> int:
        """The number of the cell that the last step led to."""

    def begin(self) -> None: ...

    def put_away(self) -> tuple[Any, list[Any], int]:
        """The paused episode, and the reports and frames since `take_up`."""


class Record(NamedTuple):
    """A `Round`, as arrays that can be sent."""

    experience: list[Array]
    estimates: list[Array]
    noise_seed: int


class Played(NamedTuple):
    record: Record
    paused: list[Any]
    reports: list[Any]
    frames: int


def combine(records: Sequence[Record], axis: int = 1) -> RolloutBatch:
    """Side by side, as more games, or along axis 0, as more steps."""

    def joined(parts: list[list[Array]]) -> list[torch.Tensor]:
        return [torch.from_numpy(np.concatenate(columns, axis)) for columns in zip(*parts, strict=True)]

    experience, estimates = joined([each.experience for each in records]), joined([each.estimates for each in records])
    return RolloutBatch(Experience(*experience), Estimates(*estimates), records[0].noise_seed)


class BehaviourPolicy:
    """Picks actions as an agent does while it is learning."""

    def __init__(self, spec: PolicySpec) -> None:
        self._network = spec.network().requires_grad_(False)
        self.draws: list[Any] = []  # what each game's episode has drawn

    def brief(self, params: ActorParams, rng: np.random.Generator, draws: Sequence[Any] = (None,)) -> None:
        """A game with no draw begins an episode.

        PPO keeps the briefing's noise, which its update needs to know. DQN draws its own for every action.
        """
        network = self._network
        network.load_state_dict({name: torch.from_numpy(array) for name, array in params.weights.items()})
        noise_seed = params.noise_seed if network.design.learner == "ppo" else int(rng.integers(2**63))
        self._chance = ExplorationNoise(rng, torch.Generator().manual_seed(noise_seed), params.epsilon, [])
        network.redraw(self._chance.noise)
        self.draws = list(draws)
        self._realised: dict[int, list[torch.Tensor]] = {}

    def begin(self, game: int) -> None:
        """The episode draws at its first choice, by when the agent may have learnt more."""
        self.draws[game] = None
        del self._realised[game]

    def choose(self, views: Array, last_actions: Array) -> Choice:
        if len(self._realised) < len(self.draws):
            self._realise()
        return self._network.explore(torch.from_numpy(views), torch.from_numpy(last_actions), self._chance)

    def values(self, views: Array, last_actions: Array) -> Array:
        return self._network(torch.from_numpy(views), torch.from_numpy(last_actions))[1].numpy()  # type: ignore[no-any-return]

    def _realise(self) -> None:
        games = range(len(self.draws))
        for game in (game for game in games if game not in self._realised):
            if self.draws[game] is None:
                self.draws[game] = self._network.draw(self._chance.rng)
            self._realised[game] = self._network.realise(self.draws[game])
        by_kind = zip(*(self._realised[game] for game in games), strict=True)
        self._chance = self._chance._replace(draws=[torch.stack(each) for each in by_kind])


class Actor:
    def __init__(self, spec: PolicySpec, make_game: Callable[[], Game], numbers_cells: bool) -> None:
        self._spec, self._make_game, self._numbers_cells = spec, make_game, numbers_cells
        self._behaviour = BehaviourPolicy(spec)
        self._games: list[Game] = []

    @torch.inference_mode()
    def play(self, params: ActorParams, paused: list[Any], plan: Any, steps: int, seed: list[int]) -> Played:
        self._games += [self._make_game() for _ in paused[len(self._games) :]]
        rng, games, behaviour = np.random.default_rng(seed), self._games[: len(paused)], self._behaviour
        episodes, draws = zip(*(each or (None, None) for each in paused), strict=True)
        behaviour.brief(params, rng, draws)
        for game, episode in zip(games, episodes, strict=True):
            game.take_up(episode, plan, rng)

        rows, grid = [], (steps, len(games))
        rewards, cells, (ends, cuts) = np.zeros(grid, np.float32), np.zeros(grid, np.int64), np.zeros((2, *grid), bool)
        next_frames = np.zeros((*grid, *games[0].view.shape[1:]), games[0].view.dtype)
        final_values = np.zeros((*grid, self._spec.design.value_heads), np.float32)
        for at in range(steps):
            seen = _look(games)
            actions, *estimates = behaviour.choose(*seen)
            rows.append((*seen, actions, *estimates))
            taken = actions.copy() if self._spec.is_continuous else actions.tolist()
            for number, (game, action) in enumerate(zip(games, taken, strict=True)):
                here = at, number
                rewards[here], ends[here], cuts[here] = game.step(action)
                next_frames[here] = game.view[-1]
                if self._numbers_cells:
                    cells[here] = game.cell()
                if cuts[here]:
                    [final_values[here]] = behaviour.values(*_look([game]))
                if ends[here]:
                    game.begin()
                    behaviour.begin(number)

        *choices, log_probabilities, values = (np.stack(column) for column in zip(*rows, strict=True))
        following = np.concatenate([values[1:], behaviour.values(*_look(games))[None]])
        record = Record(
            [*choices, rewards, next_frames, cells, ends, ends & ~cuts],
            [log_probabilities, values, np.where(cuts[..., None], final_values, following)],
            params.noise_seed,
        )
        episodes, reports, frames = zip(*(game.put_away() for game in games), strict=True)
        paused = list(zip(episodes, behaviour.draws, strict=True))
        return Played(record, paused, [report for each in reports for report in each], sum(frames))


def _look(games: Sequence[Game]) -> tuple[Array, Array]:
    return np.stack([game.view for game in games]), np.array([game.last_action for game in games])
