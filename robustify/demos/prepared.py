"""A demonstration as training uses it: what is needed to start an episode at any step, and to follow it from there."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from goexplore.agents.spaces import Array, Observation
from goexplore.agents.sparse import LEG, PHASE
from goexplore.cells.base import DYING, Cells, FeatureCells
from goexplore.demonstrations import Demonstration
from goexplore.envs.simulator import make_simulator
from goexplore.policies.env import EnvState, EvalConfig
from robustify.par import Par
from robustify.privileged import number_legs
from robustify.progress import LONGEST_SKIP, Cell, ProgressCells, RewardSegment, Route, Tracker, identify, steps_to_go

_SHORTEST_WAIT = 6  # steps. Walking through a cell takes fewer.


class Shortcut(NamedTuple):
    """A quicker way from a demonstration's state at step `first` to the reward that it wins at step `last`."""

    first: int
    last: int
    actions: bytes


class StoredDemo(NamedTuple):
    demonstration: Demonstration
    shortcuts: list[Shortcut]


class PreparedDemo(NamedTuple):
    """Index t is the state after t steps, and the step that follows it."""

    actions: Array  # [length, ...], as an agent gives them
    rewards: Array  # [length]
    snapshots: list[bytes]
    frames: Array
    cells: list[Cell]
    areas: list[str]  # such as "level=1 room=5"
    progress: list[int]
    furthest: list[int]  # the most progress so far
    route: Route
    par: Par | None  # what the episode's final score must meet, unless winning its last reward is the goal
    terminated: bool  # no reward could follow its last step
    action_masks: Array | None = None
    original: Demonstration | None = None  # outside Atari, where no shortcut departs from it

    @property
    def length(self) -> int:
        return len(self.actions)

    def observations(self, steps: Array, depth: int) -> Observation:
        frames = self.frames.take(steps[..., None] + np.arange(1 - depth, 1), axis=0, mode="clip")
        masks = None if self.action_masks is None else self.action_masks[steps]
        return Observation(frames, np.concatenate([np.zeros_like(self.actions[:1]), self.actions])[steps], masks)

    def state_at(self, step: int, depth: int) -> EnvState:
        obs = self.observations(np.array(step), depth)
        held_action = int(obs.last_action) if step and self.actions.ndim == 1 else None
        state = EnvState(self.snapshots[step], obs, float(self.rewards[:step].sum()), held_action)
        return state._replace(seed=self.original.seed, actions=self.original.actions[:step]) if self.original else state

    def tracker_at(self, step: int) -> Tracker:
        segments, progress = self.route.segments, self.progress[step]
        number = bisect_right(segments, step, key=lambda each: each.last)
        return Tracker(number, progress, progress, segments[number].points)

    def step_at(self, progress: int) -> int:
        """The first that has come so far."""
        return bisect_left(self.furthest, progress)

    def is_waiting(self) -> Array:
        """[length]: no progress has been made for a while. Only cells can tell."""
        furthest = np.array(self.furthest[:-1])
        earlier = furthest.take(np.arange(self.length) - _SHORTEST_WAIT, mode="clip")
        return np.asarray((furthest == earlier) & self.route.has_cells)

    def stage_ends(self, least_steps: int) -> list[int]:
        """Steps that an episode can tell it has matched: rewards, and with cells any other."""
        ends, (segments, has_cells, *_) = [0], self.route
        for step in range(1, self.length) if has_cells else [each.last for each in segments]:
            is_new = self.furthest[step] > self.furthest[step - 1]
            if is_new and step - ends[-1] >= least_steps and 2 * (self.length - step) >= least_steps:
                ends.append(step)
        return [*ends[1:], self.length]


class _Moment(NamedTuple):
    action: Any  # that led here
    reward: float
    snapshot: bytes
    frame: Array
    cell: Cell
    area: str
    lives: int
    terminated: bool
    action_mask: Array | None


def survey(stored: StoredDemo, tracking: ProgressCells, eval_config: EvalConfig, first_leg: int = 0) -> PreparedDemo:
    """Play a demonstration once, and note all that training needs."""
    cells = tracking.make()
    moments = list(_play(stored, tracking, cells, eval_config))
    actions, rewards, snapshots, frames, visited, areas, _, terminated, masks = map(list, zip(*moments, strict=True))
    # A game's points come in fixed amounts, and so mark the way. Other rewards are only comparable as a sum.
    wins = [step for step, reward in enumerate(rewards) if reward > 0] if tracking.env_spec.is_atari else []
    route, progress = Route([], cells is not None, may_alias=not isinstance(cells, FeatureCells | None)), [0]
    if tracking.position:
        route = route._replace(rooms=dict(zip(visited, areas, strict=True)))
    for first, last in pairwise([0, *(wins or [len(moments) - 1])]):
        to_go = steps_to_go(visited[first : last + 1], route.may_alias)
        along = [progress[-1] + to_go[0] - steps for steps in to_go]
        route.segments.append(_segment(moments[first : last + 1], along, last, ends_in_a_win=bool(wins)))
        progress += along[1:]
    if tracking.settings.is_privileged and route.has_cells:
        lengths = np.diff([0, *(each.last for each in route.segments)])
        legs = number_legs(lengths.tolist(), first_leg)
        route.segments[:] = [each._replace(leg=leg) for each, leg in zip(route.segments, legs, strict=True)]
        for frame, leg in zip(frames, [*np.repeat(legs, lengths), legs[-1]], strict=False):
            frame[LEG] = leg
    return PreparedDemo(
        actions=np.array(actions[1:]),
        rewards=np.array(rewards[1:]),
        snapshots=snapshots,
        frames=np.stack(frames),
        cells=visited,
        areas=list(accumulate(areas, lambda before, area: area or before)),
        progress=progress,
        furthest=list(accumulate(progress, max)),
        route=route,
        par=None if wins else Par.of(sum(rewards), terminated[-1], tracking.settings.tolerance),
        terminated=bool(wins) or terminated[-1],
        action_masks=np.stack(masks) if eval_config.has_masks else None,
        original=None if tracking.env_spec.is_atari else stored.demonstration,
    )


def _play(
    stored: StoredDemo, tracking: ProgressCells, cells: Cells | None, eval_config: EvalConfig
) -> Iterator[_Moment]:
    """After a shortcut, play goes on from the demonstration's own state, whose timing the rest depends on."""
    demonstration, shortcuts = stored
    simulator = make_simulator(tracking.env_spec.but(seed=demonstration.seed))

    def look(action: Any, reward: float) -> _Moment:
        cell, frame = identify(cells, simulator), tracking.preprocessor.frame_at(simulator)
        if tracking.clock:
            frame[PHASE] = tracking.clock.phase(simulator)
        area = cells.describe(cell, simulator).area if cells and cell not in (None, DYING) else ""
        return _Moment(
            action,
            reward,
            simulator.snapshot(),
            frame,
            cell,
            area,
            simulator.lives,
            simulator.has_terminated,
            eval_config.mask_at(simulator),
        )

    def follow(actions: Sequence[Any]) -> Iterator[_Moment]:
        return (look(eval_config.controls.to_agent(action), simulator.step(action)[0]) for action in actions)

    yield look(None, 0)
    done = 0
    for first, last, shorter in shortcuts:
        yield from follow(demonstration.actions[done:first])
        fork = simulator.snapshot()
        yield from follow(shorter)
        simulator.restore(fork)
        for action in demonstration.actions[first:last]:
            simulator.step(action)
        done = last
    yield from follow(demonstration.actions[done:])


def _segment(moments: Sequence[_Moment], progress: Sequence[int], last: int, ends_in_a_win: bool) -> RewardSegment:
    visits: dict[Cell, set[int]] = {}
    signs = [0]
    for step, moment in enumerate(moments[:-1]):
        if moment.cell not in (None, DYING):
            visits.setdefault(moment.cell, set()).add(progress[step])
            if ends_in_a_win and progress[step] > progress[signs[-1]]:  # a score may be matched by any other way
                signs.append(step)
    room = next((moment.area for moment in reversed(moments) if moment.area), "")
    at_its_door = next(
        (at for moment, at in zip(moments[::-1], progress[::-1], strict=True) if moment.area not in ("", room)), 0
    )
    return RewardSegment(
        last=last,
        points=moments[-1].reward if ends_in_a_win else math.inf,
        end=progress[-1],
        cells={cell: sorted(each) for cell, each in visits.items()},
        longest_gap=int(np.diff([*signs, len(moments) - 1]).max()),
        costs_a_life=any(after.lives < now.lives or now.cell is DYING for now, after in pairwise(moments[1:])),
        nearly_won=max(max(map(max, visits.values()), default=0) - LONGEST_SKIP, at_its_door),
        room=room,
    )
