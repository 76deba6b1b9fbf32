"""Following a route, which is a sequence of cells. The policy is told only the next one, as its goal."""

import json
import zlib
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from goexplore.agents.spaces import GOAL_ROWS, Array
from goexplore.cells.base import DYING, Cells, Description, digest, read_features
from goexplore.cells.catalogue import CellParams, make_cells
from goexplore.envs.simulator import Simulator
from goexplore.envs.spec import EnvSpec
from goexplore.errors import GoExploreError
from goexplore.playback import index_path, nearest_visit
from goexplore.policies.env import PolicyEnv
from goexplore.settings import ExploreSettings

FINISHED = "finished"  # the feature of a cell in which an episode has terminated

_LOOKAHEAD = 10  # cells. Entering any of them counts, as under noise the very same way is seldom taken.
_POINTS_NEEDED = 0.75
_MOST_TERMS = 24
_LARGEST_DIFFERENCE = 3


class Waypoint(NamedTuple):
    key: str  # in hex
    features: str | None

    @classmethod
    def of(cls, cell: Any) -> "Waypoint":
        return cls(cell.key.hex(), cell.features)


class Route(BaseModel, frozen=True):
    """As it is saved with a policy, with all that is needed to tell its cells."""

    settings: dict[str, Any]
    parts: list[dict[str, Any]]
    waypoints: list[Waypoint] = []
    gain: float = 0  # the sum of its positive rewards

    def cells(self, simulator: Any) -> Cells:
        return make_cells(ExploreSettings.of_stored(self.settings), CellParams(None, None, ()), self.parts, simulator)


def has_points(gain: float, routes_gain: float) -> bool:
    """Whether a return has won enough of its route's points to count as having reached its cell."""
    return gain >= _POINTS_NEEDED * routes_gain


@lru_cache(maxsize=50_000)
def encode(goal: Waypoint, here: Waypoint) -> tuple[int, ...]:
    """Rows of the network's table, padded with 0: one for each of the goal's features, and for how each differs.

    The differences mean the same everywhere, so a way of moving that is learnt in one place is known in all.
    """
    wanted = read_features(goal.features)
    now = read_features(here.features)
    terms = []
    for name, value in wanted.items():
        if value != now.get(name):
            are_numbers = not isinstance(value, str) and not isinstance(now.get(name, ""), str)
            difference = np.clip(value - now[name], -_LARGEST_DIFFERENCE, _LARGEST_DIFFERENCE) if are_numbers else 0
            terms += [f"{name}{np.sign(difference):+g}", f"{name} by {difference:g}"]
    terms += [f"{name}={value}" for name, value in wanted.items()] or [goal.key, goal.key[::-1]]
    rows = [1 + zlib.crc32(term.encode()) % (GOAL_ROWS - 1) for term in terms[:_MOST_TERMS]]
    return (*rows, *[0] * (_MOST_TERMS - len(rows)))


class Follower:
    """Where on its route an episode is."""

    def __init__(self, cells: Cells, waypoints: Sequence[Waypoint]) -> None:
        self._cells = cells
        self._waypoints = waypoints
        self._visits = index_path(each.key for each in waypoints)
        self.identity: Hashable = None  # of the latest state
        self._last_identity: Hashable = None
        self._here = Waypoint("", None)
        self.place = -1  # of the waypoint that it was last in
        self.goal = self._aim()

    @property
    def has_arrived(self) -> bool:
        return self.place == len(self._waypoints) - 1 and self._here.key == self._waypoints[-1].key

    @property
    def leg(self) -> tuple[str, str]:
        """The keys of the waypoint that it was last in, and of its goal."""
        return self.key_behind(0), self._following.key

    def key_behind(self, legs: int) -> str:
        """Of the waypoint that many legs before the one that it was last in."""
        return self._waypoints[max(self.place - legs, 0)].key

    @property
    def _following(self) -> Waypoint:
        return self._waypoints[min(self.place + 1, len(self._waypoints) - 1)]

    def guide(self, env: PolicyEnv) -> Description | None:
        """The same as `look`, and put the goal in the observation."""
        cell = self.look(env.simulator)
        env.obs = env.obs._replace(goal=self.goal)
        return cell

    def look(self, state: Simulator) -> Description | None:
        """After each step. Returns the cell that it has entered, if it has."""
        identity = self.identity = self._cells.identify(state)
        if identity is DYING or not (state.has_terminated or identity not in (None, self._last_identity)):
            return None
        if identity is not None:
            self._last_identity = identity
            self._cell = self._cells.describe(identity, state)
        if self._last_identity is None:
            return None
        cell = _finished(self._cell) if state.has_terminated else self._cell
        self._here = Waypoint.of(cell)
        if (place := nearest_visit(self._visits.get(self._here.key, ()), self.place, _LOOKAHEAD)) is not None:
            self.place = place
        self.goal = self._aim()
        return cell

    def _aim(self) -> Array:
        """An observation's `goal`. It begins with the place, which the network does not read."""
        return np.array([self.place, *encode(self._following, self._here)])


def _finished(cell: Description) -> Description:
    features = json.dumps({**read_features(cell.features), FINISHED: 1}, separators=(",", ":"))
    return cell._replace(key=digest(cell.key + FINISHED.encode()), features=features)


class _Observed(NamedTuple):
    """As much of a state as `predict` is given."""

    env_spec: EnvSpec
    observation: Any
    has_terminated: bool = False

    @property
    def ram(self) -> bytes:
        return bytes(self.observation)


def goal_for(route: Route, env_spec: EnvSpec, obs: str, observation: Any, before: Array | None) -> Array:
    """From a raw observation alone, and the goal of the step before."""
    if route.settings["cells"] != ("domain" if env_spec.rom and obs == "ram" else "observation"):
        raise GoExploreError(
            "This policy follows a route whose cells cannot be told from an observation, so `predict` cannot play it. "
            "Use `evaluate` or `replay --policy`."
        )
    state: Any = _Observed(env_spec, observation)
    follower = Follower(route.cells(state), route.waypoints)
    if before is not None:
        follower.place = int(before[0])
        follower.goal = before
    follower.look(state)
    return follower.goal
