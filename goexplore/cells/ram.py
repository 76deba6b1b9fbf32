"""Finding the bytes of any game's RAM that hold the player's position, the room and the items, by trying."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, chain, combinations, groupby, pairwise
from statistics import fmean
from typing import NamedTuple, TypedDict, TypeVar

import numpy as np
from numpy.typing import NDArray

from archive.trajectories import Action
from goexplore.cells.downscale import ATOM_RESOLUTION, Axis, DownscaledCells, is_another_scene, screen_at
from goexplore.cells.ram_map import Axes, RamMap
from goexplore.envs.atari import NOOP
from goexplore.envs.simulator import Simulator, make_simulator
from goexplore.envs.spec import EnvSpec
from goexplore.playback import RESET, play

OPPOSITES = (("LEFT", "RIGHT"), ("UP", "DOWN"))

_Item = TypeVar("_Item")
_Rams = NDArray[np.int64]  # [states, 128]


def spread(items: Sequence[_Item], most: int) -> Sequence[_Item]:
    """At most so many of them, evenly spaced."""
    return items[:: -(-len(items) // most)]


# The player.

_HELD_STEPS = 4
_LEAST_SHARE = 0.25  # of the states, in which a coordinate follows the joystick. In others a wall may be in the way.
_LEAST_SHARE_OF_VALUES = 0.25
_OPENING_STATES, _STEPS_APART = 16, 10
_FEWEST_PIXELS = 16  # that show in a downscaled screen


def _hold(simulator: Simulator, snapshot: bytes, action: int, steps: int = _HELD_STEPS) -> _Rams:
    """RAM at the snapshot and after each step, even if the game ends."""
    simulator.restore(snapshot)
    rams = [list(simulator.ram)]
    for _ in range(steps):
        simulator.step(action)
        rams.append(list(simulator.ram))
    return np.array(rams)


def _find_axis(
    simulator: Simulator, snapshots: Sequence[bytes], directions: tuple[str, str], least_share: float
) -> Axis | None:
    """Opposite directions are held from the same state. A coordinate's two values then go on drawing apart."""
    if not set(directions) <= set(simulator.action_names):
        return None
    one, other = (  # each is [states, steps, bytes]
        np.array([_hold(simulator, snapshot, action) for snapshot in snapshots])
        for action in map(simulator.action_names.index, directions)
    )
    gaps = (other - one).astype(np.int8).astype(int)  # A byte wraps around.
    early = gaps[:, _HELD_STEPS // 2]
    growth = gaps[:, -1] - early
    growth *= growth * early > 0
    agreement = np.sign(growth).mean(axis=0)
    # The player's speed follows the joystick as well, but it has few values.
    values = _count_values(one[:, _HELD_STEPS // 2]) - 1
    is_rival = abs(agreement) >= abs(agreement).max() / 2
    agreement *= values >= _LEAST_SHARE_OF_VALUES * values[is_rival].max()
    byte = int(np.lexsort([agreement, abs(agreement)])[-1])  # A tie goes to one that grows rightwards or downwards.
    if abs(agreement[byte]) < least_share:
        return None
    return Axis(byte, int(np.median(abs(growth[growth[:, byte] != 0, byte]))))


def find_axes(simulator: Simulator, snapshots: Sequence[bytes]) -> Axes | None:
    """None unless the player moves both across and down."""
    across, down = (_find_axis(simulator, snapshots, directions, _LEAST_SHARE) for directions in OPPOSITES)
    return (across, down) if across and down and across.byte != down.byte else None


def find_hidden_player(simulator: Simulator) -> Axes | None:
    """The axes of a player who moves while the screen stays all but the same.

    It may be a dot. Or a game may draw its sprites in turns, so that a step of four frames always ends on another's.
    """
    simulator.reset()
    snapshots = []
    for action in np.random.default_rng(0).integers(simulator.controls.size, size=_OPENING_STATES).tolist():
        for _ in range(_STEPS_APART):
            simulator.step(action)
        snapshots.append(simulator.snapshot())
    axes = find_axes(simulator, snapshots)
    if axes is None:
        return None
    is_hidden = []
    for snapshot in snapshots:
        (left_x, left_screen), (right_x, right_screen) = (
            (_hold(simulator, snapshot, action)[-1, axes[0].byte], simulator.grey.copy())
            for action in map(simulator.action_names.index, OPPOSITES[0])
        )
        if left_x != right_x:
            is_hidden.append(np.count_nonzero(left_screen != right_screen) < _FEWEST_PIXELS)
    return axes if np.mean(is_hidden) > 0.5 else None


# The whole map, from states that a search or a demonstration has reached.

_CELL_WIDTH, _CELL_HEIGHT = 8, 16  # Games tend to count in pixels.
_STATES_MAPPED, _STATES_COMPARED = 500, 400
_LEAST_SHARE_THAT_CLIMB = 0.02  # of the states, as a player may move up and down only on ladders
_LONGEST_MOVE, _MOST_SHARE_OF_LEAPS = 12, 0.1  # in a step
_THROUGH_A_DOOR = 64  # A move longer than this has put the player at the other side of the screen.
_LEAST_HITS = 0.7  # the share of the pairs of states in different rooms that a room byte tells apart
_COASTING_STEPS = 3
_MOST_FALSE_ALARMS = 0.03  # of a byte that marks a room or a jump
_LEAST_SHARE_EXPLAINED = 0.05  # of the states in the air, by one byte
_LEAST_CONSTANCY, _LEAST_STATES = 0.9, 4  # of the items at one score
_SCORE_DIGITS = 6


class Sighting(NamedTuple):
    """A step of a trajectory."""

    ram: bytes
    atoms: int
    snapshot: bytes = b""
    reward: float = 0


def watch(simulator: Simulator, actions: Iterable[Action]) -> list[Sighting]:
    cells = DownscaledCells(ATOM_RESOLUTION, simulator.grey.shape)
    return [
        Sighting(simulator.ram, screen_at(simulator, cells).atoms, simulator.snapshot(), step.reward)
        for step in play(simulator, actions, RESET)
    ]


def map_ram(
    simulator: Simulator, snapshots: Sequence[bytes], scores: Sequence[float], ways: Iterable[Sequence[Sighting]]
) -> RamMap | None:
    """Each snapshot has its score. None if no byte holds the position across."""
    across, down = (_find_axis(simulator, snapshots, directions, _LEAST_SHARE_THAT_CLIMB) for directions in OPPOSITES)
    if across is None:
        return None
    down = down or across
    ways = list(ways)
    way = list(chain(*ways))
    positions = np.array([(each.ram[across.byte], each.ram[down.byte]) for each in way])
    moves = abs(np.diff(positions, axis=0, prepend=positions[:1])).max(axis=1)
    # A ship's heading and speed follow the joystick too, but they wrap around, as a place seldom does.
    if (moves > _LONGEST_MOVE).mean() > _MOST_SHARE_OF_LEAPS:
        return None
    doors = (moves > _THROUGH_A_DOOR).astype(int)
    doors[list(accumulate(map(len, ways[:-1])))] = 2  # As two doors away, the next way may begin in any room.
    coasts = np.array([_hold(simulator, snapshot, NOOP, _COASTING_STEPS) for snapshot in snapshots])
    rams = coasts[:, 0]
    in_the_air = (np.ptp(coasts[..., down.byte], axis=1) > 0) & (down.byte != across.byte)
    return RamMap(
        axes=(across, down),
        room=find_room(way, doors, rams),
        items=items_byte(rams, np.round(scores).astype(int)),
        grounded=tuple(grounded_values(rams, in_the_air).items()),
    )


def in_pixels(ram_map: RamMap) -> RamMap:
    """With cells of a fixed size, in place of the player's strides."""
    across, down = ram_map.axes
    return ram_map.model_copy(update={"axes": (Axis(across.byte, _CELL_WIDTH), Axis(down.byte, _CELL_HEIGHT))})


def find_position(env_spec: EnvSpec, actions: Sequence[Action], stage_steps: int) -> tuple[RamMap | None, int]:
    """The map along a demonstration, and the frames used. None if points come often enough to mark the way."""
    simulator = make_simulator(env_spec)
    way = watch(simulator, actions)
    if not 0 < sum(each.reward > 0 for each in way) * stage_steps < len(way):
        return None, simulator.frames
    snapshots = [each.snapshot for each in spread(way, _STATES_MAPPED)]
    ram_map = map_ram(simulator, snapshots, [0] * len(snapshots), [way])  # Without scores, no items are found.
    has_scenes = fmean(is_another_scene(each.atoms, way[-1].atoms) for each in way) > 1 - _LEAST_CONSTANCY
    if ram_map is None or (has_scenes and ram_map.room is None):
        return None, simulator.frames
    # A slow player would take so long to cross a cell of the usual size that it would seem to wait.
    is_slow = max(axis.stride for axis in ram_map.axes) <= _CELL_WIDTH / 2
    return ram_map if is_slow else in_pixels(ram_map), simulator.frames


def find_room(way: Sequence[Sighting], doors: NDArray[np.int64], rams: _Rams) -> int | None:
    """The byte that two states share if no door lies between them, but not if one does or their scenes differ.

    `doors` counts those that each step passes. Bytes of a room's shapes and colours may fit as well, but rooms share
    those, so a tie goes to the byte with the most values in `rams`.
    """
    # The byte may change a step before or after the position does.
    steps = spread(np.flatnonzero(np.convolve(doors, [1, 1, 1], "same") == 0).tolist(), _STATES_COMPARED)
    passed = doors.cumsum()
    same_room, other_rooms = [], []
    for one, other in combinations(steps, 2):
        changes = np.frombuffer(way[one].ram, np.uint8) != np.frombuffer(way[other].ram, np.uint8)
        if passed[other] == passed[one] + 1 or is_another_scene(way[one].atoms, way[other].atoms):
            other_rooms.append(changes)
        elif passed[other] == passed[one]:
            same_room.append(changes)
    if not (same_room and other_rooms):
        return None
    false_alarms = np.mean(same_room, axis=0)
    hits = np.mean(other_rooms, axis=0) * (false_alarms <= _MOST_FALSE_ALARMS)
    byte = int(np.lexsort([-_count_values(rams), false_alarms, -hits])[0])
    return byte if hits[byte] >= _LEAST_HITS else None


def grounded_values(rams: _Rams, in_the_air: NDArray[np.bool_]) -> dict[int, int]:
    """Takes, one at a time, the byte that rests on the ground and marks most of the states in the air that are left."""
    if in_the_air.all():
        return {}
    usual = _modes(rams[~in_the_air])
    marks = rams != usual
    left = marks[in_the_air] & (marks[~in_the_air].mean(axis=0) <= _MOST_FALSE_ALARMS)
    found = {}
    while (counts := left.sum(axis=0)).max() > _LEAST_SHARE_EXPLAINED * in_the_air.sum():
        byte = int(counts.argmax())
        found[byte] = int(usual[byte])
        left = left[~left[:, byte]]
    return found


def items_byte(rams: _Rams, scores: NDArray[np.int64]) -> int | None:
    """It changes only with the score, and goes back to an earlier value as an item is spent."""
    groups = [rams[scores == score] for score in np.unique(scores) if (scores == score).sum() >= _LEAST_STATES]
    if not groups:
        return None
    constancy = np.concatenate([group == _modes(group) for group in groups]).mean(axis=0)
    modes = np.array([_modes(group) for group in groups])
    digits = [scores // 10**place % 10 for place in range(_SCORE_DIGITS)]
    bits_a_change = {}
    for byte in np.flatnonzero(constancy >= _LEAST_CONSTANCY).tolist():
        history = [value for value, _ in groupby(modes[:, byte].tolist())]
        halves = divmod(rams[:, byte], 16)
        is_the_score = any(
            digit.any() and (half == digit)[digit > 0].mean() >= _LEAST_CONSTANCY for half in halves for digit in digits
        )
        if len(set(history)) < len(history) and not is_the_score:
            bits_a_change[byte] = fmean((before ^ after).bit_count() for before, after in pairwise(history))
    # Bytes that hold the items' pictures fit too, but they flip more bits.
    return min(bits_a_change, key=bits_a_change.__getitem__, default=None)


def _modes(rams: _Rams) -> NDArray[np.int64]:
    return np.array([np.bincount(values).argmax() for values in rams.T])


def _count_values(rams: _Rams) -> NDArray[np.int64]:
    return np.array([len(set(values)) for values in rams.T])


# The room during a search of screens, which knows no position and keeps only running counts.

_LEAST_CUTS = 50
_LEAST_SHARE_OF_CUTS = 0.7  # A flash or a wipe changes the screen too.
_MOST_SHARE_OF_OTHERS = 1 / 3  # Neighbouring rooms may look alike, but a clock changes in nearly all rollouts.
_SHARE_OF_THE_BEST_HITS, _MULTIPLE_OF_THE_FEWEST_CHANGES = 0.9, 2


class RoomEvidence(TypedDict):
    """A rollout that ends in another scene than it began in is a cut. The lists have a value for each byte."""

    cuts: int
    others: int
    changed_in_cuts: list[int]
    changed_in_others: list[int]
    changes: list[int]  # the steps of all those rollouts that changed it
    values: list[int]  # a bit for each value that it has had at the end of one


def no_evidence() -> RoomEvidence:
    return RoomEvidence(
        cuts=0, others=0, changed_in_cuts=[0] * 128, changed_in_others=[0] * 128, changes=[0] * 128, values=[0] * 128
    )


def weigh(evidence: RoomEvidence, is_cut: bool, rams: Sequence[bytes]) -> None:
    """Add a rollout, which has these RAMs at its steps."""
    way = np.frombuffer(b"".join(rams), np.uint8).reshape(len(rams), -1)
    evidence["cuts" if is_cut else "others"] += 1
    counts = evidence["changed_in_cuts" if is_cut else "changed_in_others"]
    counts[:] = np.add(counts, way[0] != way[-1]).tolist()
    evidence["changes"] = (np.count_nonzero(np.diff(way, axis=0), axis=0) + evidence["changes"]).tolist()
    evidence["values"] = [seen | 1 << value for seen, value in zip(evidence["values"], rams[-1], strict=True)]


def room_byte(evidence: RoomEvidence, present: int | None = None, chosen_at_cuts: int = 0) -> int | None:
    """Rooms share their shapes and colours, so of the bytes that fit, it has the most values.

    The first few rooms fit many bytes. But a change is costly, so one that still fits stands for twice the evidence.
    """
    fitting = _steady_with_the_scene(evidence)
    if present in fitting and evidence["cuts"] < 2 * chosen_at_cuts:
        return present
    values, hits = evidence["values"], evidence["changed_in_cuts"]
    return max(fitting, key=lambda byte: (values[byte].bit_count(), byte == present, hits[byte]), default=present)


def _steady_with_the_scene(evidence: RoomEvidence) -> list[int]:
    if min(evidence["cuts"], evidence["others"]) < _LEAST_CUTS:
        return []
    hits = np.array(evidence["changed_in_cuts"]) / evidence["cuts"]
    false_alarms = np.array(evidence["changed_in_others"]) / evidence["others"]
    changes = np.array(evidence["changes"])
    fits = (hits >= _LEAST_SHARE_OF_CUTS) & (false_alarms <= _MOST_SHARE_OF_OTHERS)
    if fits.any():
        fits &= hits >= _SHARE_OF_THE_BEST_HITS * hits[fits].max()
        fits &= changes <= _MULTIPLE_OF_THE_FEWEST_CHANGES * changes[fits].min()
    return np.flatnonzero(fits).tolist()
