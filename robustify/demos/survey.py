"""Playing a demonstration once, to make its course."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from archive.trajectories import Actions
from goexplore.cells.base import DYING, Dying
from goexplore.demonstrations import Demonstration
from goexplore.envs.atari import NOOP, Atari
from goexplore.envs.gym import GymSimulator
from goexplore.envs.simulator import Bytes
from goexplore.policies.policy import PolicySpec
from goexplore.policies.preprocessing import Preprocessor
from robustify.demos.cells import Landmarks, Place, steps_to_go
from robustify.demos.prepared import PreparedDemo, RewardSegment, Shortcut, discounted_returns


class _Moment(NamedTuple):
    action: int  # that led here
    reward: float
    snapshot: bytes
    frame: Bytes
    area: str
    place: Place | Dying
    lives: int


def survey(
    env: str, actions: Actions, shortcuts: Sequence[Shortcut], senses: Preprocessor, landmarks: Landmarks
) -> PreparedDemo:
    moments = list(_play(Atari(env), actions, shortcuts, senses, landmarks))
    ends = [step for step, moment in enumerate(moments) if moment.reward > 0] or [len(moments) - 1]
    progress, legs = [0], []
    for first, last in pairwise([0, *ends]):
        to_go = steps_to_go([moment.place for moment in moments[first : last + 1]])
        along = [progress[-1] + to_go[0] - steps for steps in to_go]
        legs.append(_leg(moments[first : last + 1], along, last))
        progress += along[1:]
    return PreparedDemo(
        actions=np.array([moment.action for moment in moments[1:]]),
        rewards=np.array([moment.reward for moment in moments[1:]]),
        snapshots=[moment.snapshot for moment in moments],
        glances=np.stack([moment.frame for moment in moments]),
        areas=list(accumulate((moment.area for moment in moments), _latest_known)),
        progress=progress,
        legs=legs,
        landmarks=landmarks,
    )


def survey_generally(spec: PolicySpec, demonstration: Demonstration, discount: float) -> PreparedDemo:
    assert spec.conditions is not None
    simulator, length = GymSimulator(spec.conditions.recipe), len(demonstration.actions)
    simulator.reset(demonstration.seed)
    rewards, snapshots, glances = [], [simulator.snapshot()], [spec.senses.glance_at(simulator)]
    for action in demonstration.actions:
        rewards.append(simulator.step(action)[0])
        snapshots.append(simulator.snapshot())
        glances.append(spec.senses.glance_at(simulator))
    return PreparedDemo(
        actions=np.array([simulator.controls.to_agent(action) for action in demonstration.actions]),
        rewards=np.array(rewards),
        snapshots=snapshots,
        glances=np.stack(glances),
        areas=[""] * (length + 1),
        progress=[0] * (length + 1),
        legs=[RewardSegment(length, demonstration.score, 0, {}, length, costs_a_life=False)],
        landmarks=Landmarks(spec.env, knowledge=False),
        greatest_return=float(np.abs(discounted_returns(np.array(rewards), discount)).max()),
    )


def _play(
    simulator: Atari, actions: Sequence[Any], shortcuts: Sequence[Shortcut], senses: Preprocessor, landmarks: Landmarks
) -> Iterator[_Moment]:
    """After a shortcut the course goes on from the demonstration's own state, whose timing the rest depends on."""

    def look(action: int, reward: float) -> _Moment:
        place = landmarks.read(simulator)
        area = landmarks.area(place, simulator)
        return _Moment(action, reward, simulator.snapshot(), senses.glance_at(simulator), area, place, simulator.lives)

    yield look(NOOP, 0)
    done = 0
    for first, last, shorter in [*shortcuts, Shortcut(len(actions), len(actions), b"")]:
        yield from (look(action, simulator.step(action)[0]) for action in actions[done:first])
        fork = simulator.snapshot()
        yield from (look(action, simulator.step(action)[0]) for action in shorter)
        simulator.restore(fork)
        for action in actions[first:last]:
            simulator.step(action)
        done = last


def _leg(moments: Sequence[_Moment], progress: Sequence[int], last: int) -> RewardSegment:
    places: dict[Place, int] = {}
    signs = [0]
    for step, moment in enumerate(moments[:-1]):
        if moment.place not in (None, DYING):
            places[moment.place] = progress[step]
            if progress[step] > progress[signs[-1]]:
                signs.append(step)
    return RewardSegment(
        last=last,
        points=moments[-1].reward if moments[-1].reward > 0 else math.inf,
        end=progress[-1],
        places=places,
        longest_lull=int(np.diff([*signs, len(moments) - 1]).max()),
        costs_a_life=any(after.lives < before.lives for before, after in pairwise(moments[1:])),
    )


def _latest_known(before: str, area: str) -> str:
    return area or before
