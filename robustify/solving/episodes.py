"""Whole episodes as `solve` keeps them: what counts as a success, and what is left of one without its loops."""

from collections.abc import Hashable, Sequence
from statistics import median
from typing import Any, NamedTuple, Self

import numpy as np

from archive.trajectories import Action
from goexplore.agents.spaces import Array, Observation, stack
from goexplore.cells.base import Cells
from goexplore.policies.env import Conditions, EnvState, PolicyEnv

_SUCCESS_KEYS = ("is_success", "success")  # of `info`, as Stable-Baselines3 and Gymnasium-Robotics have them
_STARTS = 12  # along a solution, evenly spaced
_LEAST_SHARE_OF_A_WIN = 0.05  # a slow win may pay far less than a solution's


class Examples(NamedTuple):
    """Steps to imitate."""

    obs: Observation
    actions: Any  # as an agent gives them
    achieved_goals: Any = None  # [steps, goal]: before each action, where observations have goals
    steps_left: Any = None  # after each, in its episode


class Moment(NamedTuple):
    state: Hashable  # equal for two moments only if what lies between them is a loop
    obs: Observation
    action: Any
    achieved_goal: Array | None

    @classmethod
    def of(cls, env: PolicyEnv, cells: Cells, action: Any) -> Self:
        """A cell alone may be coarse, and an observation alone the same in two places."""
        state = cells.identify(env.simulator), env.obs.frames[-1].tobytes()
        return cls(state, env.obs, action, env.preprocessor.achieved_goal(env.simulator))


def reported_success(env: PolicyEnv) -> bool | None:
    """None if the environment does not say. A task with goals often does, and then plays on."""
    info = env.simulator.info or {}
    return next((bool(info[key]) for key in _SUCCESS_KEYS if np.size(info.get(key, ())) == 1), None)


def without_loops(states: Sequence[Hashable], rewards: Sequence[float]) -> list[int]:
    """The steps that are left if each state is left as it was for the last time, with the same points won."""
    marks = list(zip(states, np.cumsum([0, *np.maximum(rewards, 0)]).tolist(), strict=False))
    last = {mark: step for step, mark in enumerate(marks)}
    steps = [last[marks[0]]]
    while steps[-1] + 1 < len(marks):
        steps.append(last[marks[steps[-1] + 1]])
    return steps


def examples_of(moments: Sequence[Moment], noop: Any) -> Examples:
    """Each has the action before it among these as its last."""
    actions = np.array([noop, *(each.action for each in moments)])
    obs = stack([each.obs._replace(state=None) for each in moments])
    steps, goals = np.arange(len(moments)), [each.achieved_goal for each in moments]
    obs = obs._replace(last_action=actions[:-1], follows=steps > 0)
    return Examples(obs, actions[1:], None if goals[0] is None else np.array(goals), steps[::-1])


class Solution(NamedTuple):
    examples: Examples
    rewards: list[float]
    terminated: bool
    starts: dict[int, EnvState]  # by step
    lean_steps: list[int]  # those that are left without its loops
    has_arrived: bool = False  # it ends where the environment reports a success

    @property
    def score(self) -> float:
        return sum(self.rewards)

    @property
    def is_won(self) -> bool:
        """It ended on a better reward than the one before, or put an end to a running cost. A fall does neither."""
        before, last = [0, *self.rewards][-2:]
        return self.terminated and (last > before or last == before < 0)

    @property
    def is_shaped(self) -> bool:
        """Most steps pay an amount of their own, so the rewards show the way even if all are costs."""
        return len(set(self.rewards)) > len(self.rewards) / 2


def record(env: PolicyEnv, cells: Cells, seed: int, actions: Sequence[Action]) -> Solution:
    """Plays them from reset, until the episode ends or reports a success."""
    env.reset_to(seed)
    moments, rewards, starts, controls = [], [], {}, env.conditions.controls
    for step, action in enumerate(actions):
        if step % -(-len(actions) // _STARTS) == 0:
            starts[step] = env.get_state()
        moments.append(Moment.of(env, cells, controls.to_agent(action)))
        rewards.append(env.play_exactly(action))
        if env.done or reported_success(env):
            break
    lean_steps = without_loops([each.state for each in moments], rewards)
    examples, terminated = examples_of(moments, controls.noop), env.simulator.has_terminated
    return Solution(examples, rewards, terminated, starts, lean_steps, bool(reported_success(env)))


def conditions_to_succeed(conditions: Conditions, solutions: Sequence[Solution], tolerance: float) -> Conditions:
    """An episode must be won, if any of these is, and otherwise come near to their scores."""

    def lenient(score: float) -> float:
        return score - tolerance * abs(score)

    marks = [
        each.score - (1 - _LEAST_SHARE_OF_A_WIN) * each.rewards[-1] if each.rewards[-1] > 0 else lenient(each.score)
        for each in solutions
        if each.is_won
    ]
    mark = min(marks, default=lenient(median(each.score for each in solutions)))
    return conditions.model_copy(update={"pass_mark": mark, "must_finish": bool(marks)})
