"""Trying other actions from a demonstration's states, to tell what in it is worth copying."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from goexplore.envs.atari import Atari
from goexplore.envs.simulator import Bytes
from goexplore.policies.policy import PolicySpec
from robustify.demos.prepared import PreparedDemo

_PROBES, _PROBE_STEPS = 64, 3
_LEAST_CHANGES = 4
_LEAST_AGREEMENT = 0.9


class Prober:
    def __init__(self, spec: PolicySpec) -> None:
        self._senses, self.simulator = spec.senses, Atari(spec.env)

    def timers(self, courses: Sequence[PreparedDemo]) -> NDArray[np.bool_]:
        """Which of the policy's bytes change whatever the player does: clocks, and enemies on patrol.

        They tell a demonstration's steps apart, so a policy that copies it would learn its actions by the clock.
        """
        rng, snapshots = np.random.default_rng(0), [snapshot for course in courses for snapshot in course.snapshots]
        changes, agreements = np.zeros((2, self._senses.stack_shape[1]))
        for at in rng.integers(len(snapshots), size=_PROBES):
            first, second = rng.choice(self.simulator.action_count, 2, replace=False).tolist()
            before, one, other = (self._after(snapshots[at], way * _PROBE_STEPS) for way in ([], [first], [second]))
            changes += (one != before) | (other != before)
            agreements += (one != before) & (one == other)
        return np.asarray((changes >= _LEAST_CHANGES) & (agreements >= _LEAST_AGREEMENT * changes))

    def equal_actions(self, course: PreparedDemo) -> NDArray[np.bool_]:
        """[steps, actions]: those that look the same as the demonstration's a step later, as all do in mid-jump.

        Its choice among them was chance. A policy that learnt it would be sure for no reason, and try little else.
        """
        equal = []
        for snapshot, taken in zip(course.snapshots, course.actions, strict=False):
            glances = [self._after(snapshot, [action]) for action in range(self.simulator.action_count)]
            equal.append([np.array_equal(frame, glances[taken]) for frame in glances])
        return np.array(equal)

    def _after(self, snapshot: bytes, actions: list[int]) -> Bytes:
        self.simulator.restore(snapshot)
        for action in actions:
            self.simulator.step(action)
        return self._senses.glance_at(self.simulator)
