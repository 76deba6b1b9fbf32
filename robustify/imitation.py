"""Which steps of the given demonstrations are imitated, and how much."""

from collections.abc import Sequence
from operator import itemgetter

import numpy as np

from goexplore.agents.spaces import Array, RolloutBatch, concatenate, tree_map
from goexplore.training.imitation import SAMPLES, WeightedExamples
from robustify.curriculum import Curriculum
from robustify.demo import Demo
from robustify.rewards import RewardFunction, discounted_returns
from robustify.setup import Setup


class DemoExamples:
    def __init__(self, setup: Setup, demos: Sequence[Demo], curriculum: Curriculum, reward: RewardFunction) -> None:
        self._settings = setup.settings
        self._curriculum = curriculum
        batches = []
        for number, demo in enumerate(demos):
            goals = [stage.goal for stage in curriculum.stages.values() if stage.demo == number]
            batches.append(_as_batch(demo, reward.along(demo, goals)))
        self.steps = concatenate(batches)  # Each field is [steps, ...].
        self.returns = np.concatenate([discounted_returns(each.rewards, setup.settings.gamma) for each in batches])
        self._targets = self.steps.actions
        if equal_actions := setup.findings.equal_actions:
            # Actions with the same effect as the demonstration's share each step equally. [steps, actions]
            is_right = np.array(equal_actions)[:, None] >> np.arange(setup.spec.spaces.action_count) & 1
            self._targets = np.asarray(is_right / is_right.sum(axis=1, keepdims=True), np.float32)
        # A wait is for the right moment, so there the timers stay. [steps, 1, bytes]
        is_waiting = np.concatenate([demo.course.is_waiting() for demo in demos])
        self._hidden = ~is_waiting[:, None, None] & setup.findings.timers if setup.findings.timers else None

    def draw(self, rng: np.random.Generator) -> WeightedExamples:
        """A stage is imitated less as it is mastered, as a demonstration takes risks that sticky actions punish.

        The paper's self-imitation fades by the value that the network expects instead.
        """
        settings = self._settings
        stages = self._curriculum.stages
        is_self = settings.is_paper and settings.learner == "ppo"
        trained = self._curriculum.needs()
        if is_self:
            trained = dict.fromkeys(trained, 1)
        lengths = {number: stage.goal - stage.first for number, stage in stages.items()}
        needs = np.repeat([trained.get(number, 0) for number in stages], list(lengths.values()))
        rows = rng.choice(len(needs), SAMPLES, p=needs / needs.sum() if needs.any() else None)
        obs = tree_map(itemgetter(rows), self.steps.obs)
        if self._hidden is not None:
            obs = obs._replace(frames=np.where(self._hidden[rows], np.roll(obs.frames, 1, axis=0), obs.frames))
        mean_need = needs.sum() / sum(map(lengths.__getitem__, trained))
        examples = WeightedExamples.alike(obs, self._targets[rows], settings.imitation_weight * mean_need)
        return examples._replace(returns=self.returns[rows].astype(np.float32)) if is_self else examples


def _as_batch(demo: Demo, rewards: Array) -> RolloutBatch:
    steps = np.arange(demo.length)
    obs = demo.observations(steps)
    dones = np.isin(steps + 1, [each.last for each in demo.course.route.segments])  # Shortened segments do not join.
    terminated = (steps == steps[-1]) & (demo.ending.terminated or not demo.course.par)
    batch = RolloutBatch(obs, demo.actions, rewards, demo.frames[1:], dones, terminated)
    if demo.action_masks is None:
        return batch
    obs.action_mask[steps, demo.actions] = True  # A demonstration from elsewhere may have ignored its mask.
    return batch._replace(next_action_masks=demo.action_masks[1:])
