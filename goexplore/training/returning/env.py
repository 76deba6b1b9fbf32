"""Episodes that follow a route from reset, and then explore. They never restore a state."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from goexplore import registry
from goexplore.agents.spaces import Observation
from goexplore.cells.base import DYING, Description
from goexplore.cells.catalogue import cell_number
from goexplore.policies.policy import PolicySpec
from goexplore.policies.routes import Follower, Waypoint, encode, has_points
from goexplore.search.explorers import EXPLORERS
from goexplore.settings import ExploreSettings
from goexplore.training.collector import Step, TrainEnv
from goexplore.training.returning.settings import ReturnSettings

_WAYPOINT_REWARD, _ARRIVAL_REWARD = 0.1, 0.3  # a tenth of the paper's, so that values are near 1
_LONGEST_DEATH, _LONGEST_PAUSE, _STEPS_IMITATED = 100, 32, 40
_EXPLORATIONS = 4  # An episode returns to its cell and explores at most this many times.
LEGS_BLAMED = 3  # for a lost life
_MOST_FRAMES_A_STEP = 4  # of the policy. While routes are short, exploring would otherwise swamp a rollout.

Example = tuple[Observation, Any]  # with the action that was taken
Leg = tuple[str, str]  # from one waypoint's key to another's


class Destination(NamedTuple):
    waypoints: list[Waypoint]
    longest_leg: int  # in steps
    gain: float  # the sum of its positive rewards


class Entry(NamedTuple):
    """A cell that was entered."""

    cell: Description
    steps: int  # since the last
    score: float
    gain: float
    follows: bool  # from the last, with no life lost
    examples: Sequence[Example] = ()  # the last steps that led here
    is_explored: bool = False  # they were random, and not the policy's


@dataclass
class Trip:
    """One episode of the environment."""

    key: bytes  # of the cell that it aims at
    visits: list[Entry] = field(default_factory=list)
    arrivals: int = 0
    has_succeeded: bool = False  # it arrived with the route's points
    stuck_on: Leg | None = None
    fatal: set[int] = field(default_factory=set)  # the places in `visits` soon after which the policy lost a life


class ReturnEnv(TrainEnv):
    """For the learner an episode ends on arrival or at a death. The environment's may go on, to return once more.

    Exploring and pausing happen within a step, so the learner sees none of them.
    """

    plan: Sequence[Destination]

    def __init__(
        self, spec: PolicySpec, searching: ExploreSettings, settings: ReturnSettings, number: int, seed: int
    ) -> None:
        super().__init__(spec, seed, float, None)
        assert spec.route
        self._cells = spec.route.cells(self.simulator)
        self._searching = searching
        self._settings = settings
        self._episode: Trip | None = None
        self._examples: deque[Example] = deque(maxlen=_STEPS_IMITATED)
        self._plays_on = False
        self._pause_in: str | None = None  # a waypoint's key

    def reset(self) -> None:
        for _ in range(_LONGEST_DEATH * self._plays_on):
            if self.done or self._follower.identity not in (None, DYING):
                break
            self._take(self.eval_config.controls.noop)
        if self.done or not self._plays_on:
            self._begin()
        self._furthest = self._follower.place
        self._idle = 0  # steps without progress

    def step(self, action: Any) -> Step:
        follower = self._follower
        episode = self._episode
        assert episode
        gain = self._gain
        has_died = self._take_and_pause(action)
        if has_died:
            episode.fatal.update(range(len(episode.visits))[-LEGS_BLAMED:])
            self._pause_in = follower.key_behind(int(self.rng.integers(LEGS_BLAMED)))
        has_arrived = follower.has_arrived and not has_died
        passed = max(follower.place - self._furthest, 0)
        self._furthest += passed
        self._idle = 0 if passed else self._idle + 1
        reward = _WAYPOINT_REWARD * passed + _ARRIVAL_REWARD * has_arrived
        # Points outweigh the steps that skipping them would save. Were steps to cost, ending it all would pay.
        reward += min(max(min(self._gain, self._route_gain) - gain, 0), 1)
        terminated = has_arrived or has_died or self.simulator.has_terminated
        truncated = not terminated and (self.done or self._idle >= self._patience)
        episode.arrivals += has_arrived
        episode.has_succeeded |= has_arrived and has_points(self._gain, self._route_gain)
        self._plays_on = terminated and episode.arrivals < _EXPLORATIONS
        steps = self.simulator.frames / self.eval_config.env_spec.frames_a_step  # in this rollout
        if truncated and not self.done:
            episode.stuck_on = follower.leg
        if (has_arrived or episode.stuck_on) and steps <= _MOST_FRAMES_A_STEP * self._settings.num_steps:
            self._explore()
        return Step(reward, terminated, truncated)

    def cell(self) -> int:
        return cell_number(self._follower.identity) if self._settings.counts_cells else 0

    def _begin(self) -> None:
        self.reports += filter(None, [self._episode])
        aim = self.plan[int(self.rng.integers(len(self.plan)))]
        self._episode = Trip(bytes.fromhex(aim.waypoints[-1].key))
        self._follower = Follower(self._cells, aim.waypoints)
        self._patience = aim.longest_leg + self._settings.spare_steps
        self._route_gain = aim.gain
        super().reset()
        self._steps = 0  # since the last cell
        self._gain = 0.0
        self._lives = self.simulator.lives
        self._follows = False  # No life has been lost since the last cell.
        self._look(is_exploring=False)

    def _explore(self) -> None:
        explorer = registry.find("explorer", self._searching.explorer, EXPLORERS)
        for action in islice(explorer(self.simulator, self._searching, self.rng), self._searching.rollout_steps):
            if self.done:
                break
            chosen = self.eval_config.controls.to_agent(self.simulator.allowed(action, self.rng))
            if self._take(chosen, is_exploring=True):
                break

    def _take_and_pause(self, action: Any) -> bool:
        """Wait once, a little before where the last life was lost. Choosing at each step, a policy never tries that."""
        has_died = self._take(action)
        if self._follower.key_behind(0) == self._pause_in:
            self._pause_in = None
            for _ in range(self.rng.integers(_LONGEST_PAUSE)):
                if has_died or self.done:
                    break
                has_died = self._take(self.eval_config.controls.noop)
        return has_died

    def _take(self, action: Any, is_exploring: bool = False) -> bool:
        """Returns whether it cost a life."""
        self._examples.append((self.obs, action))
        lives = self._lives
        self._gain += max(self.play(action), 0)
        self._steps += 1
        self._lives = self.simulator.lives
        self._follows &= self._lives >= lives
        self._look(is_exploring)
        self._follows &= self._follower.identity is not DYING
        return self._lives < lives or self._follower.identity is DYING

    def _look(self, is_exploring: bool) -> None:
        assert self._episode
        visits = self._episode.visits
        if cell := self._follower.guide(self):
            examples = []
            if self._follows:  # in hindsight, this cell was their goal
                goal = np.array([0, *encode(Waypoint.of(cell), Waypoint.of(visits[-1].cell))])
                examples = [(obs._replace(goal=goal), action) for obs, action in self._examples]
            visits.append(Entry(cell, self._steps, self.score, self._gain, self._follows, examples, is_exploring))
            self._steps = 0
            self._follows = True
            self._examples.clear()
