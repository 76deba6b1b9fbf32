"""A demonstration as training uses it: to start episodes along it, to tell how far they come, and to imitate it."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from archive.trajectories import Action, Actions
from goexplore.agents.spaces import Array, Observation
from goexplore.cells.base import DYING, Cells, FeatureCells
from goexplore.playback import play_all
from goexplore.policies.env import EnvState, PolicyEnv
from goexplore.policies.success import Ending
from robustify.curriculum import start_points
from robustify.progress import LONGEST_SKIP, Cell, DemoRoute, RewardSegment, Tracker, identify, steps_to_go

_SHORTEST_WAIT = 6  # steps. Walking through a cell takes fewer.


class Shortcut(NamedTuple):
    """A quicker way from a demonstration's state at step `first` to the reward that it wins at step `last`."""

    first: int
    last: int
    actions: bytes


class Course(NamedTuple):
    """All that an episode needs in order to be compared with a demonstration."""

    route: DemoRoute
    progress: list[int]  # after each number of steps, from 0
    furthest: list[int]  # the most progress so far
    par: Ending | None  # An episode must keep up with this. If it is None, it must win the last reward.

    @property
    def length(self) -> int:
        return len(self.progress) - 1

    def tracker_at(self, step: int) -> Tracker:
        segments = self.route.segments
        number = bisect_right(segments, step, key=lambda each: each.last)
        return Tracker(number, self.progress[step], self.progress[step], segments[number].points)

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
        ends = [0]
        for step in range(1, self.length) if self.route.has_cells else [each.last for each in self.route.segments]:
            is_new = self.furthest[step] > self.furthest[step - 1]
            if is_new and step - ends[-1] >= least_steps and 2 * (self.length - step) >= least_steps:
                ends.append(step)
        return [*ends[1:], self.length]


class Demo(NamedTuple):
    """Index t is the state after t steps, and the step that follows it."""

    actions: Array  # [length, ...], as an agent gives them
    rewards: Array  # [length]
    frames: Array  # [length + 1, ...]
    action_masks: Array | None
    achieved_goals: Array | None  # where observations have goals
    cells: list[Cell]
    areas: list[str]  # such as "level=1 room=5"
    snapshots: dict[int, bytes]  # at its start points
    course: Course
    ending: Ending
    depth: int  # of a stack of frames
    seed: int
    played: Actions  # as the environment got them, where they may be needed to replay a crash

    @property
    def length(self) -> int:
        return len(self.actions)

    def observations(self, steps: Array) -> Observation:
        frames = self.frames.take(steps[..., None] + np.arange(1 - self.depth, 1), axis=0, mode="clip")
        last_actions = np.concatenate([np.zeros_like(self.actions[:1]), self.actions])
        return Observation(frames, last_actions[steps], None if self.action_masks is None else self.action_masks[steps])

    def state_at(self, step: int) -> EnvState:
        obs = self.observations(np.array(step))
        held_action = int(obs.last_action) if step and self.actions.ndim == 1 else None
        score = float(self.rewards[:step].sum())
        return EnvState(self.snapshots[step], obs, score, held_action, self.seed, self.played[:step])


class _DemoStep(NamedTuple):
    """A state, with the action and the reward that led to it."""

    action: Any
    reward: float
    snapshot: bytes | None
    frame: Array
    action_mask: Array | None
    achieved_goal: Array | None
    cell: Cell
    area: str
    lives: int


def record(
    env: PolicyEnv,
    seed: int,
    actions: Actions,
    cells: Cells | None = None,
    shortcuts: Sequence[Shortcut] = (),
    most_starts: int = 0,
    tracks_cells: bool = True,
) -> Demo:
    """Play the actions from reset, and note all that training needs. With `tracks_cells`, cells mark its progress."""
    traits = env.eval_config.env_spec.traits
    starts = start_points(0, len(actions), most_starts)
    steps: list[_DemoStep] = []
    env.reset_exactly(seed)
    for action, reward in _play(env, actions, shortcuts):
        simulator = env.simulator
        cell = identify(cells, simulator)
        steps.append(
            _DemoStep(
                action=action,
                reward=reward,
                snapshot=simulator.snapshot() if len(steps) in starts else None,
                frame=env.obs.frames[-1].copy(),
                action_mask=env.obs.action_mask,
                achieved_goal=env.preprocessor.achieved_goal(simulator),
                cell=cell,
                area=cells.describe(cell, simulator).area if cells and cell not in (None, DYING) else "",
                lives=simulator.lives,
            )
        )
    if most_starts and len(steps) <= len(actions):  # The episode ended early, so its start points are others.
        return record(env, seed, actions[: len(steps) - 1], cells, shortcuts, most_starts, tracks_cells)
    taken, rewards, snapshots, frames, masks, goals, visited, areas, _ = zip(*steps, strict=True)
    if not tracks_cells:
        cells = None
        steps = [step._replace(cell=None) for step in steps]
    # A game's points come in fixed amounts, and so mark the way. Other rewards are only comparable as a sum.
    wins = [step for step, reward in enumerate(rewards) if reward > 0] if traits.pays_in_points else []
    return Demo(
        actions=np.array(taken[1:]),
        rewards=np.array(rewards[1:]),
        frames=np.stack(frames),
        action_masks=None if masks[0] is None else np.stack(masks),
        achieved_goals=None if goals[0] is None else np.stack(goals),
        cells=list(visited),
        areas=list(accumulate(areas, lambda before, area: area or before)),
        snapshots={step: snapshot for step, snapshot in enumerate(snapshots) if snapshot is not None},
        course=_course(steps, cells, wins, env.ending()),
        ending=env.ending(),
        depth=len(env.obs.frames),
        seed=seed,
        played=actions if traits.is_user_code else b"",
    )


def _play(env: PolicyEnv, actions: Actions, shortcuts: Sequence[Shortcut]) -> Iterator[tuple[Any, float]]:
    """Yields in the first state, and then after each step with its action and its reward.

    After a shortcut, play goes on from the demonstration's own state, whose timing the rest depends on.
    """

    def follow(way: Sequence[Action]) -> Iterator[tuple[Any, float]]:
        for action in way:
            if not env.done:
                yield env.eval_config.controls.to_agent(action), env.play_exactly(action)

    yield None, 0
    done = 0
    for first, last, shorter in shortcuts:
        yield from follow(actions[done:first])
        fork = env.simulator.snapshot()
        yield from follow(shorter)
        play_all(env.simulator, actions[first:last], fork)
        done = last
    yield from follow(actions[done:])


def _course(steps: Sequence[_DemoStep], cells: Cells | None, wins: list[int], ending: Ending) -> Course:
    route = DemoRoute([], cells is not None, may_alias=not isinstance(cells, FeatureCells | None))
    progress = [0]
    for first, last in pairwise([0, *(wins or [len(steps) - 1])]):
        within = steps[first : last + 1]
        to_go = steps_to_go([step.cell for step in within], route.may_alias)
        along = [progress[-1] + to_go[0] - left for left in to_go]
        route.segments.append(_segment(within, along, last, ends_in_a_win=bool(wins)))
        progress += along[1:]
    return Course(route, progress, list(accumulate(progress, max)), None if wins else ending)


def _segment(steps: Sequence[_DemoStep], progress: Sequence[int], last: int, ends_in_a_win: bool) -> RewardSegment:
    visits: dict[Cell, set[int]] = {}
    signs = [0]  # of progress. A final score may be matched by any other way, so there none is expected.
    for number, step in enumerate(steps[:-1]):
        if step.cell not in (None, DYING):
            visits.setdefault(step.cell, set()).add(progress[number])
            if ends_in_a_win and progress[number] > progress[signs[-1]]:
                signs.append(number)
    room = next((step.area for step in reversed(steps) if step.area), "")
    before_the_room = [at for step, at in zip(steps, progress, strict=True) if step.area not in ("", room)]
    at_its_door = before_the_room[-1] if before_the_room else 0
    return RewardSegment(
        last=last,
        points=steps[-1].reward if ends_in_a_win else math.inf,
        end=progress[-1],
        cells={cell: sorted(each) for cell, each in visits.items()},
        longest_gap=int(np.diff([*signs, len(steps) - 1]).max()),
        costs_a_life=any(after.lives < now.lives or now.cell is DYING for now, after in pairwise(steps[1:])),
        nearly_won=max(max(map(max, visits.values()), default=0) - LONGEST_SKIP, at_its_door),
        room=room,
    )
