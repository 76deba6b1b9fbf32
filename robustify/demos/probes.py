"""Trying other actions from a demonstration's states in a game: to find the player, and what is worth imitating."""

from collections import Counter
from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple, TypeVar

import numpy as np
from pydantic import BaseModel

from goexplore.agents.spaces import Array
from goexplore.agents.sparse import LARGEST_DOT, LARGEST_PLAYER, PHASES, locate, reduce_screen
from goexplore.cells.base import FeatureCells
from goexplore.cells.downscale import ATOM_RESOLUTION, BOXES_THAT_MAY_DIFFER, DownscaledCells, boxes_changed
from goexplore.cells.ram import OPPOSITES, Axes, find_axes
from goexplore.cells.ram_map import RamMap, map_ram, room_byte
from goexplore.demonstrations import Demonstration
from goexplore.envs.simulator import GameState, Simulator, make_simulator
from goexplore.policies.preprocessing import Preprocessor
from robustify.privileged import Clock, find_clocks

_STATES_COMPARED, _STATES_MAPPED, _STATES_PROBED = 200, 500, 100

TIMER_PROBES = 64

_PROBE_STEPS = 3
_LONGEST_MOVE, _MOST_SHARE_OF_LEAPS = 12, 0.1  # in a step
_LEAST_CHANGES = 4
_LEAST_AGREEMENT = 0.9
_LEAST_SHARE_MOVED = 0.1  # in the other states the player is in mid-jump, or the way is blocked


_Item = TypeVar("_Item")


class PositionBytes(BaseModel):
    room_byte: int
    axes: dict[int, Axes]  # by room
    ram_map: RamMap | None = None  # in place of those, if the player leaves a room at one side and enters at the other

    def cells(self) -> FeatureCells:
        return self.ram_map.cells() if self.ram_map else FeatureCells(self.cell)

    def cell(self, state: GameState) -> dict[str, int] | None:
        ram = state.ram
        room = ram[self.room_byte]
        if room not in self.axes:
            return None
        x, y = (ram[byte] // stride for byte, stride in self.axes[room])
        return {"room": room, "x": x, "y": y}


class _State(NamedTuple):
    ram: bytes
    atoms: int
    snapshot: bytes


def find_position(demonstrations: Sequence[Demonstration], stage_steps: int) -> tuple[PositionBytes | None, int]:
    """None where points come often enough to mark the way themselves. Also returns the frames used."""
    longest = max(demonstrations, key=lambda each: len(each.actions))
    simulator, actions = make_simulator(longest.env_spec), longest.actions
    cells = DownscaledCells(ATOM_RESOLUTION, simulator.grey.shape)
    states, wins = [], 0
    for action in actions:
        wins += simulator.step(action)[0] > 0
        atoms = cells.describe(cells.identify(simulator), simulator).atoms
        states.append(_State(simulator.ram, atoms, simulator.snapshot()))
    if not 0 < wins * stage_steps < len(actions):
        return None, simulator.frames
    snapshots = [state.snapshot for state in _spread(states, _STATES_MAPPED)]
    scores = [0] * len(snapshots)  # so no items are found: points stand in for those
    ram_map = map_ram(simulator, snapshots, scores, [actions], must_climb=False)
    rams = np.array([list(state.ram) for state in states])
    if ram_map is None or not _moves_smoothly(rams[:, [ram_map.x, ram_map.y]]):
        return None, simulator.frames
    room = _scene_byte(_spread(states, _STATES_COMPARED))
    if ram_map.room is not None:
        # Screens judge best among a few rooms, where other bytes also change at each door, but not if rooms look alike.
        if room is None or not _changes_at_doors(rams[:, [ram_map.x, ram_map.y, room]]):
            room = ram_map.room
        return PositionBytes(room_byte=room, axes={}, ram_map=ram_map._replace(room=room)), simulator.frames
    if room is None or not (axes := find_axes(simulator, _spread(snapshots, _STATES_PROBED))):
        return None, simulator.frames
    return PositionBytes(room_byte=room, axes=dict.fromkeys(rams[:, room].tolist(), axes)), simulator.frames


def _changes_at_doors(way: Array) -> bool:
    """[steps, 3]: x, y and the byte in question."""
    return room_byte([way], way, x=0, y=1) is not None


def _moves_smoothly(positions: Array) -> bool:
    """[steps, 2]. A ship's heading and speed follow the joystick too, but they wrap around, as a place seldom does."""
    return bool((np.abs(np.diff(positions, axis=0)).max(axis=1) > _LONGEST_MOVE).mean() <= _MOST_SHARE_OF_LEAPS)


def _scene_byte(states: Sequence[_State]) -> int | None:
    """The byte that two states share when they show the same scene, and only then."""
    look_alike = np.array([[boxes_changed(a.atoms, b.atoms) <= BOXES_THAT_MAY_DIFFER for a in states] for b in states])
    rams = np.array([list(state.ram) for state in states])
    agreement = ((rams[:, None] == rams) == look_alike[..., None]).mean(axis=(0, 1))
    return int(agreement.argmax()) if agreement.max() >= _LEAST_AGREEMENT else None


class Player(NamedTuple):
    """Grey levels"""

    sprite: int | None
    dot: int | None  # that stands for it on other screens, such as a map


def find_player_and_clock(demonstration: Demonstration, max_pool: bool = False) -> tuple[Player, Clock | None, int]:
    """Also returns the frames used."""
    simulator, rams, snapshots = make_simulator(demonstration.env_spec.but(max_pool=max_pool)), [], []
    for action in demonstration.actions:
        simulator.step(action)
        rams.append(np.frombuffer(simulator.ram, np.uint8))
        snapshots.append(simulator.snapshot())
    probed, clocks = (
        _spread(snapshots, _STATES_COMPARED),
        find_clocks(np.array(rams)) if len(rams) > _PROBE_STEPS else [],
    )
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
    names, screens = simulator.action_names, []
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


def _spread(items: Sequence[_Item], most: int) -> Sequence[_Item]:
    return items[:: -(-len(items) // most)]


def find_timers(simulator: Simulator, preprocessor: Preprocessor, snapshots: Sequence[bytes]) -> list[bool]:
    """Which of the policy's bytes change whatever the player does: clocks, and enemies on patrol.

    They tell a demonstration's steps apart, so a policy that imitates it would learn its actions by the clock.
    """
    rng, (changes, agreements) = np.random.default_rng(0), np.zeros((2, preprocessor.stack_shape[1]))
    for snapshot in snapshots:
        first, second = rng.choice(simulator.controls.size, 2, replace=False).tolist()
        ways: tuple[list[int], ...] = [], [first] * _PROBE_STEPS, [second] * _PROBE_STEPS
        before, one, other = (_frame_after(simulator, preprocessor, snapshot, way) for way in ways)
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
        frames = [_frame_after(simulator, preprocessor, snapshot, [each]) for each in range(simulator.controls.size)]
        masks.append(sum(1 << action for action, frame in enumerate(frames) if np.array_equal(frame, frames[taken])))
    return masks


def _frame_after(simulator: Simulator, preprocessor: Preprocessor, snapshot: bytes, actions: list[int]) -> Array:
    return preprocessor.frame_at(_after(simulator, snapshot, actions))


def _after(simulator: Simulator, snapshot: bytes, actions: list[int]) -> Simulator:
    simulator.restore(snapshot)
    for action in actions:
        simulator.step(action)
    return simulator
