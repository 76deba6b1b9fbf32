"""Following a known way from another state. In a game its actions alone seldom do that, as the timing differs.

So the way is searched again, A*-fashion, with its cells as the heuristic and its actions as the first to try.
"""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from itertools import accumulate, count
from typing import Any, NamedTuple

import numpy as np

from archive.trajectories import Action, Actions, as_actions
from goexplore.cells.base import DYING, Cells, Description, cell_at, place_of
from goexplore.envs.simulator import Simulator
from goexplore.errors import after_actions
from goexplore.playback import gains, index_path, play, without_loops
from goexplore.search.explorers import held_actions

END = "end"  # the mark of an episode's end, which a cell's key may follow
ANYWHERE = "anywhere"  # the mark of a last waypoint that any state matches, unless it is doomed
CYCLE = 64  # steps. The cycles of a game's hazards tend to divide this.

# A node's cost is the steps taken, plus these multiples of the steps to go, its own tries and its waypoint's tries.
_TO_GO_WEIGHT = 6
_TRY_WEIGHT = 2
_WAYPOINT_TRY_WEIGHT = 0.5
_FURTHEST_BACK = 40  # waypoints behind the best node, from which a try may start
_PHASE_STEPS = 4  # Later arrivals are kept this far apart, as one may meet an enemy and the next not.
_STALLED_AFTER = 300  # tries that get no further

# After this many steps, a node's first try or a later one takes no further waypoint's actions.
_TRY_STEPS, _RETRY_STEPS = 24, 6
_VERBATIM_SHARE = 0.25  # of a stalled search's tries, which repeat a stretch of the guide with its loops
_FEWEST_VERBATIM_STEPS, _MOST_VERBATIM_STEPS = 24, 200
_WAITING_SHARE, _WAIT_STEPS = 0.15, 32
_RANDOM_STEPS, _MEAN_HOLD = 4, 4
_LOCAL_SHARE = 0.6  # of random openings, which draw from the actions of waypoints nearby, as those head the right way
_NEARBY = 3  # waypoints
_HASTY_SHARE = 0.7  # of the time, a waypoint's lingering is left out
_EXTRA_HOLD = 3  # steps. A cell may have been entered further from its exit than the guide was.
_LONGEST_FALL = 30  # steps


class GuideStep(NamedTuple):
    """A waypoint, and the way from there to the next."""

    mark: str  # what a state must have in common with it
    actions: Sequence[Action] = ()
    lingering: int = 0  # how many of the actions stayed in its cell
    score: float = -math.inf  # the least that counts as being there, from the guide's start
    gain: float = 0  # the same without penalties
    costs_a_life: bool = False
    entries: tuple[int, ...] = ()  # the steps at which the guide first and last came here


@dataclass(eq=False, slots=True)
class GuideNode:
    """A state that the search has reached. Its points and steps count from the guide's start."""

    snapshot: bytes
    mark: str = ""
    waypoint: int = 0  # the last that it was at
    strayed: int = 0  # the cells that it has entered since
    score: float = 0
    gain: float = 0
    length: int = 0
    parent: "GuideNode | None" = None
    last_actions: Actions = b""  # from its parent
    tries: int = 0

    def actions(self) -> Actions:
        pieces = []
        node = self
        while node.parent:
            pieces.append(node.last_actions)
            node = node.parent
        return as_actions(action for piece in reversed(pieces) for action in piece)


class Guide:
    def __init__(
        self, waypoints: Sequence[GuideStep], actions: Sequence[Action] = (), progress: float | None = None
    ) -> None:
        """`actions` are the whole way, loops and all. Marks are keys or, given the `progress` at its start, places."""
        self.waypoints = waypoints
        self.actions = actions
        self._progress = progress
        self._visits = index_path(each.mark for each in waypoints)

    def mark(self, cell: Description) -> str:
        return cell.key.hex() if self._progress is None else mark_of_place(cell, self._progress)

    def find(self, mark: str, node: GuideNode) -> int | None:
        """The last waypoint with this mark whose points the node has won."""
        waypoints = self.waypoints
        visits = self._visits.get(mark, ())
        earned = [at for at in visits if node.gain >= waypoints[at].gain and node.score >= waypoints[at].score]
        return max(earned, default=None)


def mark_of_place(cell: Description, progress: float) -> str:
    """Its place, and any change in progress on the way to it."""
    change = (cell.progress or 0) - progress
    return place_of(cell.features) + (f"|{change:+g}" if change else "")


def key_at(simulator: Simulator, cells: Cells) -> str:
    """Empty where there is no cell."""
    cell = cell_at(simulator, cells)
    return cell.key.hex() if cell else ""


def trace(simulator: Simulator, cells: Cells, actions: Sequence[Action], ends_anywhere: bool = False) -> Guide:
    """Plays the actions from the present state. Their loops get no waypoints."""
    marks = [key_at(simulator, cells) or "start"]
    lives = [simulator.lives]
    rewards = []
    for step in play(simulator, actions):
        marks.append(END * step.is_over + key_at(simulator, cells))
        lives.append(simulator.lives)
        rewards.append(step.reward)
    if ends_anywhere or not marks[-1]:
        marks[-1] = END if marks[-1].startswith(END) else ANYWHERE
    scores = list(accumulate(rewards, initial=0.0))
    won = gains(rewards)

    waypoints = []
    first = 0  # The guide first comes to a waypoint, enters it for the last time, leaves it, and arrives at the next.
    lean = without_loops([mark or step for step, mark in enumerate(marks)], rewards)
    for left in filter(marks.__getitem__, lean[:-1]):
        entered = left
        while entered > first and (marks[entered - 1], won[entered - 1]) == (marks[left], won[left]):
            entered -= 1
        arrived = next(filter(marks.__getitem__, count(left + 1)))
        way = actions[entered:arrived]
        has_died = lives[arrived] < lives[entered]
        waypoints.append(
            GuideStep(marks[left], way, left - entered, scores[left], won[left], has_died, (first, entered))
        )
        first = arrived
    return Guide([*waypoints, GuideStep(marks[-1], score=scores[-1], gain=won[-1])], actions)


class GuidedSearch:
    """The open list, with a queue for each waypoint."""

    def __init__(self, guide: Guide, start: bytes, step_cost: float) -> None:
        self.best = GuideNode(start)  # the furthest
        self.stalled = 0  # the tries since it got further
        self._step_cost = step_cost
        lengths = [len(each.actions) - max(each.lingering - 1, 0) for each in guide.waypoints]
        self._to_go = list(accumulate(reversed(lengths)))[::-1]
        self._queues = defaultdict[int, list[tuple[float, int, GuideNode]]](list)
        self._tries = Counter[int]()
        self._order = count()
        self._lengths: dict[tuple[str, float, int], int] = {}  # the least for each mark, gain and phase
        self._push(self.best)

    @property
    def has_arrived(self) -> bool:
        return self.best.waypoint == len(self._to_go) - 1

    def choose(self) -> GuideNode:
        """The node to try next. It stays in its queue, at a higher cost."""
        near = sorted(self._queues, reverse=True)[:_FURTHEST_BACK]
        number = min(near, key=lambda number: self._queues[number][0][0] + _WAYPOINT_TRY_WEIGHT * self._tries[number])
        *_, node = heapq.heappop(self._queues[number])
        node.tries += 1
        self._tries[number] += 1
        self.stalled += 1
        self._push(node)
        return node

    def offer(self, node: GuideNode) -> None:
        phase = node.mark, node.gain, node.length // _PHASE_STEPS
        if node.length >= self._lengths.get(phase, math.inf):
            return
        self._lengths[phase] = node.length
        self._push(node)
        if node.waypoint > self.best.waypoint:
            self.stalled = 0
        self.best = min(self.best, node, key=lambda each: (-each.waypoint, each.length))

    def _push(self, node: GuideNode) -> None:
        to_go = self._to_go[node.waypoint] + node.strayed
        cost = self._step_cost * node.length + _TO_GO_WEIGHT * to_go + _TRY_WEIGHT * node.tries
        heapq.heappush(self._queues[node.waypoint], (cost, next(self._order), node))


def follow(
    simulator: Simulator, cells: Cells, guide: Guide, start: bytes, rng: np.random.Generator, step_cost: float = 1
) -> Iterator[GuidedSearch]:
    """Yields before each try, so that it can be given up at any time, and once it has arrived.

    With a low `step_cost` it is readier to wait, and so arrives in fewer frames but more steps.
    """
    search = GuidedSearch(guide, start, step_cost)
    yield search
    while not search.has_arrived:
        attempt = _Try(simulator, copy(cells), guide, search.choose(), rng)
        with after_actions(attempt.actions):
            for node in attempt.arrivals(is_stalled=search.stalled > _STALLED_AFTER):
                search.offer(node)
        yield search


class _Try:
    """One short rollout: perhaps a wait or some random actions, and then the guide's own for as long as they work."""

    def __init__(
        self, simulator: Simulator, cells: Cells, guide: Guide, start: GuideNode, rng: np.random.Generator
    ) -> None:
        self._simulator = simulator
        self._cells = cells
        self._guide = guide
        self._rng = rng
        self._is_first = start.tries == 1
        self._at = replace(start, mark=guide.waypoints[start.waypoint].mark, parent=start, tries=0)
        self._noop = simulator.controls.from_agent(simulator.controls.noop)
        self._taken: list[Action] = []
        self._wait = 0  # the steps with which it opens
        self._is_verbatim = False

    def actions(self) -> Actions:
        """From the guide's start."""
        return self._node().actions()

    def arrivals(self, is_stalled: bool) -> Iterator[GuideNode]:
        simulator = self._simulator
        at = self._at
        self._plan = iter(self._opening(is_stalled))
        simulator.restore(at.snapshot)
        lives = simulator.lives
        fall = 0  # steps in mid-air, where the last action is held once the plan has run out
        while (action := next(self._plan, self._taken[-1] if 0 < fall < _LONGEST_FALL else None)) is not None:
            reward, is_over = self._take(action)
            identity = None if is_over else self._cells.identify(simulator)
            if (is_over or reward > 0) and self._is_at_the_end(is_over):
                if is_over or self._lands():
                    yield self._node(mark=END, waypoint=len(self._guide.waypoints) - 1)
                return
            has_died = identity is DYING or simulator.lives < lives
            if is_over or (has_died and not self._guide.waypoints[at.waypoint].costs_a_life):
                return
            lives = simulator.lives
            fall = fall + 1 if identity is None else 0
            if identity is None or identity is DYING:
                continue
            mark = self._guide.mark(self._cells.describe(identity, simulator))
            if mark == at.mark and reward <= 0 and not self._is_another_phase():
                continue
            number = self._guide.find(mark, at)
            if number is None or number >= at.waypoint - 1:
                yield self._enter(mark, number)
            elif not self._is_verbatim:  # Only the guide's own loops may lead backwards.
                return

    def _take(self, action: Action) -> tuple[float, bool]:
        self._taken.append(self._simulator.allowed(action, self._rng))
        reward, is_over = self._simulator.step(self._taken[-1])
        self._at.score += reward
        self._at.gain += max(reward, 0)
        self._at.length += 1
        return reward, is_over

    def _is_another_phase(self) -> bool:
        """A wait is worth going on from every few steps."""
        left = self._wait - len(self._taken)
        return left >= 0 and left % _PHASE_STEPS == 0

    def _enter(self, mark: str, number: int | None) -> GuideNode:
        """A cell, which is the waypoint with this number, if any."""
        at = self._at
        at.mark = mark
        if number is None:
            at.strayed += 1
        else:
            if number > at.waypoint and not self._is_verbatim:
                goes_on = len(self._taken) < self._wait + (_TRY_STEPS if self._is_first else _RETRY_STEPS)
                self._plan = iter(self._way_on(number) if goes_on else ())
            at.waypoint = number
            at.strayed = 0
        return self._node(snapshot=self._simulator.snapshot())

    def _node(self, **changes: Any) -> GuideNode:
        return replace(self._at, last_actions=as_actions(self._taken), **changes)

    def _is_at_the_end(self, is_over: bool) -> bool:
        """Of a guide that does not end in an ordinary cell."""
        mark = self._guide.waypoints[-1].mark
        if is_over:
            fits = mark == END or (mark.startswith(END) and mark == END + key_at(self._simulator, self._cells))
        else:
            fits = mark == ANYWHERE
        return fits and self._guide.find(mark, self._at) is not None

    def _lands(self) -> bool:
        """The quickest way to a reward may be a leap that cannot be survived."""
        for _ in range(_LONGEST_FALL):
            if (identity := self._cells.identify(self._simulator)) is not None:
                return identity is not DYING
            if self._simulator.step(self._simulator.allowed(self._noop, self._rng))[1]:
                break
        return True

    def _opening(self, is_stalled: bool) -> list[Action]:
        rng = self._rng
        at = self._at
        entries = self._guide.waypoints[at.waypoint].entries
        if entries and is_stalled and rng.random() < _VERBATIM_SHARE:
            return self._verbatim(entries[rng.integers(len(entries))])
        if self._is_first and not at.strayed:
            return self._way_on(at.waypoint)
        if rng.random() < _WAITING_SHARE:
            self._wait = _WAIT_STEPS
            return [self._noop] * self._wait + self._way_on(at.waypoint)
        held = list(held_actions(self._simulator, 1 / _MEAN_HOLD, int(rng.integers(_RANDOM_STEPS)) + 1, rng))
        if rng.random() < _LOCAL_SHARE:
            near = self._guide.waypoints[max(at.waypoint - _NEARBY, 0) : at.waypoint + _NEARBY + 1]
            local = [action for each in near for action in each.actions[each.lingering :][:_RANDOM_STEPS]]
            swaps = {action: local[rng.integers(len(local))] for action in dict.fromkeys(held)}
            held = [swaps[action] for action in held]
        return held + (held[-1:] * _EXTRA_HOLD if rng.random() < 0.5 else self._way_on(at.waypoint))

    def _verbatim(self, first: int) -> list[Action]:
        """A loop may have mattered, if only by passing time. Half of these tries wait for the guide's own timing."""
        rng = self._rng
        steps = int(_FEWEST_VERBATIM_STEPS * (_MOST_VERBATIM_STEPS / _FEWEST_VERBATIM_STEPS) ** rng.random())
        self._wait = (first - self._at.length if rng.random() < 0.5 else int(rng.integers(CYCLE))) % CYCLE
        self._is_verbatim = True
        return [*[self._noop] * self._wait, *self._guide.actions[first : first + steps]]

    def _way_on(self, number: int) -> list[Action]:
        """As the guide went or, more often, without its lingering."""
        waypoint = self._guide.waypoints[number]
        actions = list(waypoint.actions[waypoint.lingering if self._rng.random() < _HASTY_SHARE else 0 :])
        return actions + actions[-1:] * _EXTRA_HOLD
