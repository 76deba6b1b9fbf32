"""Whole episodes as `solve` keeps them: which are good enough, and what is left of one without its loops."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from archive.trajectories import Action
from goexplore.agents.spaces import Array, Observation, stack
from goexplore.cells.base import Cells
from goexplore.policies.env import EnvState, PolicyEnv
from goexplore.policies.success import Ending, SuccessRule
from goexplore.units import scores_agree
from robustify.par import Par

_STARTS = 12  # along a solution, evenly spaced


class Aim(NamedTuple):
    """What searches and training episodes try for. Unlike a success, some of it is always known."""

    rule: SuccessRule
    par: Par | None  # of the solutions so far
    usual_score: float | None  # of the policy's whole episodes in training

    def is_reached(self, ending: Ending) -> bool:
        """It is a success, or it keeps up with the solutions."""
        if self.rule.is_met(ending):
            return True
        return self.rule.source != "reported" and self.par is not None and self.par.is_met_by(ending)

    def is_unusual(self, score: float) -> bool:
        """It is more than the policy scores. Until that is known, any gain is."""
        usual = self.usual_score or 0
        return score > usual and not scores_agree(score, usual)

    def is_solution(self, ending: Ending) -> bool:
        """Where the task has a goal or a prize, only a way to that is worth learning."""
        if self.rule.source in ("reported", "inferred"):
            return self.rule.is_met(ending)
        return self.is_reached(ending) or (self.is_unusual(ending.score) and ending.has_scored(ending.score))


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


class Recording(NamedTuple):
    """A trajectory, as it was played from reset."""

    examples: Examples
    rewards: list[float]
    ending: Ending
    starts: dict[int, EnvState]  # by step
    lean_steps: list[int]  # those that are left without its loops


def record(env: PolicyEnv, cells: Cells, seed: int, actions: Sequence[Action]) -> Recording:
    """Plays them from reset, or as many of them as the episode lasts."""
    env.reset_to(seed)
    moments, rewards, starts, controls = [], [], {}, env.eval_config.controls
    for step, action in enumerate(actions):
        if step % -(-len(actions) // _STARTS) == 0:
            starts[step] = env.get_state()
        moments.append(Moment.of(env, cells, controls.to_agent(action)))
        rewards.append(env.play_exactly(action))
        if env.done:
            break
    lean_steps = without_loops([each.state for each in moments], rewards)
    return Recording(examples_of(moments, controls.noop), rewards, env.ending(), starts, lean_steps)
