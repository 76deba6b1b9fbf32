"""Trying other actions from a demonstration's states, to find a game's player and clocks, and what to imitate."""

from collections import Counter
from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np

from goexplore.agents.spaces import Array
from goexplore.agents.sparse import LARGEST_DOT, LARGEST_PLAYER, PHASES, locate, reduce_screen
from goexplore.cells.ram import OPPOSITES, spread
from goexplore.demonstrations import Demonstration
from goexplore.envs.simulator import Simulator, make_simulator
from goexplore.playback import play, play_all
from goexplore.policies.preprocessing import Preprocessor
from robustify.privileged import Clock, find_clocks

TIMER_PROBES = 64

_STATES_PROBED = 200
_PROBE_STEPS = 3
_LEAST_CHANGES, _LEAST_AGREEMENT = 4, 0.9  # of a timer
_LEAST_SHARE_MOVED = 0.1  # of the states. In the others the player is in mid-jump, or the way is blocked.


class Player(NamedTuple):
    """The grey levels in which it is drawn."""

    sprite: int | None
    dot: int | None  # that stands for it on other screens, such as a map


def find_player_and_clock(demonstration: Demonstration, max_pool: bool = False) -> tuple[Player, Clock | None, int]:
    """Also returns the frames used."""
    simulator = make_simulator(demonstration.env_spec.but(max_pool=max_pool))
    rams, snapshots = [], []
    for _ in play(simulator, demonstration.actions):
        rams.append(np.frombuffer(simulator.ram, np.uint8))
        snapshots.append(simulator.snapshot())
    probed = spread(snapshots, _STATES_PROBED)
    clocks = find_clocks(np.array(rams)) if len(rams) > _PROBE_STEPS else []
    clock = max(clocks, key=lambda each: _screens_changed(simulator, each, probed), default=None)
    return find_player(simulator, probed), clock, simulator.frames


def _screens_changed(simulator: Simulator, clock: Clock, snapshots: Sequence[bytes]) -> int:
    """By setting this clock. A game may have others that nothing follows, such as one that starts its screen saver."""
    changed = 0
    for number, snapshot in enumerate(snapshots):
        usual = _after(simulator, snapshot, [simulator.controls.noop]).observation.copy()
        simulator.restore(snapshot)
        clock.set_phase(simulator, number % PHASES)
        simulator.step(simulator.controls.noop)
        changed += not np.array_equal(simulator.observation, usual)
    return changed


def find_player(simulator: Simulator, snapshots: Sequence[bytes]) -> Player:
    """The small object that most often ends up elsewhere when the opposite direction is held.

    A dot is sought apart, as larger things of its colour would hide it, such as the marks for lives.
    """
    names = simulator.action_names
    screens = []
    for directions, snapshot in zip(cycle([each for each in OPPOSITES if set(each) <= set(names)]), snapshots):
        ways = ([names.index(direction)] * _PROBE_STEPS for direction in directions)
        screens.append([reduce_screen(_after(simulator, snapshot, way).observation) for way in ways])
    least = _LEAST_SHARE_MOVED * len(snapshots)
    sprite = _most_moved(screens, LARGEST_PLAYER, least)
    return Player(sprite, _most_moved([pair for pair in screens if not locate(pair[0], sprite)], LARGEST_DOT, least))


def _most_moved(screens: Sequence[Sequence[Array]], size: int, least: float) -> int | None:
    moves = Counter[int]()
    for one, other in screens:
        for grey in np.unique(one[one != other]).tolist():
            here, there = locate(one, grey, size), locate(other, grey, size)
            moves[grey] += bool(here and there and here != there)
    return next((grey for grey, count in moves.most_common(1) if count >= least), None)


def find_timers(simulator: Simulator, preprocessor: Preprocessor, snapshots: Sequence[bytes]) -> list[bool]:
    """Which of the policy's bytes change whatever the player does: clocks, and enemies on patrol.

    They tell a demonstration's steps apart, so a policy that imitates it would learn its actions by the clock.
    """
    rng = np.random.default_rng(0)
    changes, agreements = np.zeros((2, preprocessor.stack_shape[1]))
    for snapshot in snapshots:
        first, second = rng.choice(simulator.controls.size, 2, replace=False).tolist()
        ways: tuple[list[int], ...] = [], [first] * _PROBE_STEPS, [second] * _PROBE_STEPS
        before, one, other = (preprocessor.frame_at(_after(simulator, snapshot, way)) for way in ways)
        changes += (one != before) | (other != before)
        agreements += (one != before) & (one == other)
    return ((changes >= _LEAST_CHANGES) & (agreements >= _LEAST_AGREEMENT * changes)).tolist()  # type: ignore[no-any-return]


def find_equal_actions(
    simulator: Simulator, preprocessor: Preprocessor, steps: Sequence[tuple[bytes, int]]
) -> list[int]:
    """For each snapshot and its action, a bit for each action that looks the same a step later, as all do in mid-jump.

    The demonstration's choice among them was chance. A policy that learnt it would be sure for no reason.
    """
    masks = []
    for snapshot, taken in steps:
        frames = [preprocessor.frame_at(_after(simulator, snapshot, [each])) for each in range(simulator.controls.size)]
        masks.append(sum(1 << action for action, frame in enumerate(frames) if np.array_equal(frame, frames[taken])))
    return masks


def _after(simulator: Simulator, snapshot: bytes, actions: list[int]) -> Simulator:
    play_all(simulator, actions, snapshot)
    return simulator
