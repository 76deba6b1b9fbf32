"""The imitation loss: how far the agent is from choosing the demonstrations' actions."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from goexplore.agents.networks import Network
from goexplore.agents.rollout import Experience
from goexplore.policies.policy import PolicySpec
from robustify.curriculum import Stage
from robustify.demos.prepared import PreparedDemo, discounted_returns, reward_unit
from robustify.demos.probes import Prober
from robustify.settings import RobustifySettings

_SAMPLES = 64
_VALUE_SHARE = 0.1  # self-imitation: the weight of the value's shortfall, beside that of the actions


def self_imitation(surprises: Tensor, values: Tensor, returns: Tensor) -> Tensor:
    """The paper's: copy an action as far as the demonstration went on to do better than the policy expects to."""
    shortfalls = (returns - values).relu()
    return (surprises * shortfalls.detach() + _VALUE_SHARE * shortfalls.square() / 2).mean()


def as_experience(
    courses: Sequence[PreparedDemo], stages: Sequence[Stage], depth: int, settings: RobustifySettings
) -> Experience:
    """The demonstrations as one game, with the rewards that training would have paid for them."""
    unit, parts = reward_unit(courses), []
    for number, course in enumerate(courses):
        steps = np.arange(course.length)
        passes = np.isin(steps + 1, [stage.goal for stage in stages if stage.course == number])
        rewards = np.clip(course.rewards / unit, -1, 1) + settings.stage_reward * passes
        rewards += settings.headway_reward * course.has_landmarks * np.diff(course.progress)
        ends = np.isin(steps + 1, [leg.last for leg in course.legs])  # shortened legs do not join
        choices = course.views(steps, depth), course.last_actions(steps), course.actions
        parts.append((*choices, rewards, course.glances[1:], 0 * steps, ends, steps == steps[-1]))
    return Experience(*(torch.from_numpy(np.concatenate(each))[:, None] for each in zip(*parts, strict=True)))


class Imitation:
    def __init__(
        self, network: Network, spec: PolicySpec, courses: Sequence[PreparedDemo], settings: RobustifySettings
    ) -> None:
        self._network, self._settings = network, settings
        unit, device, prober = reward_unit(courses), network.device, None if spec.conditions else Prober(spec)
        depth, tables = spec.senses.stack_shape[0], []
        for course in courses:
            steps = np.arange(course.length)
            returns = discounted_returns(np.clip(course.rewards / unit, -1, 1), settings.discount).astype(np.float32)
            shown = course.actions if spec.is_continuous else self._shares(course, prober)
            tables.append((course.views(steps, depth), course.last_actions(steps), shown, returns, course.is_waiting()))
        self._columns = [torch.from_numpy(np.concatenate(parts)).to(device) for parts in zip(*tables, strict=True)]
        is_blind = settings.timing_blind and spec.senses.obs == "ram"
        self._timers = torch.from_numpy(prober.timers(courses)).to(device) if prober and is_blind else None
        self.probing_frames = prober.simulator.frames if prober else 0

    def loss(self, stages: Sequence[Stage], rng: np.random.Generator) -> Tensor:
        """A stage is copied less as it is mastered: a demonstration takes risks that sticky actions punish."""
        needs = np.repeat([1 - stage.mastery for stage in stages], [stage.goal - stage.first for stage in stages])
        rows = rng.choice(len(needs), _SAMPLES, p=needs / needs.sum() if needs.any() else None)
        # Demonstrations hold their actions for long. Given the true last one, the policy would only learn to repeat it.
        shuffled = np.where(rng.random(_SAMPLES) < 0.5, rows, rng.permutation(rows))
        views, last_actions, shown, returns, is_waiting = self._columns
        rows_at, shuffled_at = torch.from_numpy(np.stack([rows, shuffled])).to(views.device)
        seen = views[rows_at]
        if self._timers is not None:  # a wait is for the right moment, so there they stay
            seen = torch.where(self._timers & ~is_waiting[rows_at, None, None], seen.roll(1, dims=0), seen)
        settings = self._settings
        losses, values = self._network.imitate(seen, last_actions[shuffled_at], shown[rows_at], settings.margin)
        if settings.imitation == "self" and settings.learner == "ppo":
            return settings.imitation_weight * self_imitation(losses, values[:, 0], returns[rows_at])
        return settings.imitation_weight * losses.mean() * float(needs.mean())

    def _shares(self, course: PreparedDemo, prober: Prober | None) -> NDArray[np.float32]:
        """[steps, actions]: the right actions share each step equally."""
        is_papers, count = self._settings.imitation == "self", self._network.spaces.action_count
        right = np.eye(count)[course.actions] if is_papers or not prober else prober.equal_actions(course)
        return np.asarray(right / right.sum(axis=1, keepdims=True), np.float32)
