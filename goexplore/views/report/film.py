"""Pictures of cells, and the best trajectory as a small video. Both also fill in the map of rooms."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from typing import Any, NamedTuple

import cv2
from sqlalchemy import bindparam, select

from archive import schema
from archive.reader import Reader
from goexplore.cells.catalogue import READING_RAM
from goexplore.envs.atari import NOOP
from goexplore.envs.simulator import Simulator
from goexplore.envs.spec import Bytes
from goexplore.views.report.page import Budget, Stopwatch
from goexplore.views.report.pictures import data_address, encode_picture
from goexplore.views.report.room_map import RoomMap
from goexplore.views.video import PICTURES_A_SECOND, encode_mp4

_SNAPSHOT = select(schema.cells.c.snapshot).where(schema.cells.c.id == bindparam("id"))

MOST_PICTURES = 1500
_LONGEST_SIDE = 480  # pixels
_HEAD_START = 0.1  # the share of the time that may be used before any step is due
_OVERTIME = 1.25  # at this share of the time, the video ends wherever it is

# The cells whose own trajectory is a beginning of the named one.
_ON_THE_WAY = """
    WITH RECURSIVE chain(id, last) AS (
        SELECT segment_id, length FROM t_records WHERE name = :name
        UNION SELECT parent_id, start FROM t_segments JOIN chain USING (id))
    SELECT length, snapshot FROM t_cells JOIN chain ON segment_id = chain.id WHERE length <= last"""


def photograph(
    reader: Reader, simulator: Simulator, cell_ids: Iterable[int], budget: Budget, rooms: RoomMap | None
) -> dict[int, str]:
    """Takes them in order, until the time or the bytes are spent."""
    pictures, watch, bytes_left = {}, Stopwatch(budget.seconds), budget.picture_bytes
    for cell_id in cell_ids:
        _go_to(reader, simulator, cell_id)
        screen = simulator.rgb
        pictures[cell_id] = encode_picture(screen)
        if rooms:
            rooms.add_pictured_cell(cell_id, simulator.ram, screen)
        bytes_left -= len(pictures[cell_id])
        if bytes_left <= 0 or watch.share_used >= 1:
            break
    return pictures


def _go_to(reader: Reader, simulator: Simulator, cell_id: int) -> None:
    if simulator.env_spec.is_atari:
        snapshot = reader.connection.execute(_SNAPSHOT, {"id": cell_id}).scalar_one()
        if simulator.is_intact(snapshot):
            simulator.restore(snapshot)
            if reader.job.settings["cells"] in READING_RAM:  # such a snapshot leaves the screen stale
                simulator.play_frames([NOOP])
            return
    simulator.reset()
    for action in reader.cell_trajectory(cell_id).actions:
        simulator.step(action)


class Film(NamedTuple):
    address: str
    poster: str  # its last picture
    steps: int
    steps_a_picture: int
    is_cut: bool
    is_atari: bool


def film_best(reader: Reader, simulator: Simulator, budget: Budget, rooms: RoomMap | None) -> Film:
    actions = reader.best_trajectory().actions
    stride, is_atari = math.ceil(len(actions) / MOST_PICTURES) or 1, simulator.env_spec.is_atari
    simulator.rgb  # noqa: B018  The first drawing may be slow, and should not put the video behind time.
    watch, is_cut = Stopwatch(budget.seconds), False

    def screens() -> Iterator[Bytes]:
        nonlocal is_cut
        last = -1
        for step in _play(simulator, actions, _waypoints(reader, simulator), watch):
            if rooms and step:
                rooms.extend_route(simulator.ram, after_cut=step > last + 1)
            is_cut |= step > last + 1
            last = step
            if step in (0, len(actions)):
                yield simulator.rgb
            elif step % stride == 0:
                # Elsewhere there is nothing to skip to, and drawing costs far more than a step.
                if is_atari or not _is_behind(watch, step, len(actions)):
                    yield simulator.rgb
                else:
                    is_cut = True
        is_cut |= last < len(actions)
        if is_atari:
            simulator.step(NOOP)  # a game draws its points a frame after it pays them
            yield simulator.rgb

    return Film(
        encode_film(screens(), len(actions) // stride + 2, budget, is_atari),
        encode_picture(simulator.rgb, _LONGEST_SIDE),
        len(actions),
        stride,
        is_cut,
        is_atari,
    )


def encode_film(screens: Iterable[Bytes], most_pictures: int, budget: Budget, is_atari: bool) -> str:
    seconds, video = most_pictures / PICTURES_A_SECOND, BytesIO()
    bits_a_second = 6 * budget.video_bytes / (seconds + 1)  # in base 64, a byte of the page holds 6 bits
    most_bits = str(min(max(int(bits_a_second), 1000), 10**7))
    options = {"crf": "22", "preset": "superfast", "threads": "1", "maxrate": most_bits, "bufsize": most_bits}
    encode_mp4(video, (_resized(screen, is_atari) for screen in screens), options)
    return data_address("video/mp4", video.getvalue())


def _waypoints(reader: Reader, simulator: Simulator) -> dict[int, bytes]:
    """Snapshots along the best trajectory, by step."""
    if not simulator.env_spec.is_atari:
        return {}
    rows = reader.rows(_ON_THE_WAY, name=reader.best_record()["name"])
    return {row["length"]: row["snapshot"] for row in rows if simulator.is_intact(row["snapshot"])}


def _is_behind(watch: Stopwatch, step: int, steps: int) -> bool:
    return watch.share_used > _HEAD_START + (1 - _HEAD_START) * step / steps


def _play(simulator: Simulator, actions: Sequence[Any], waypoints: dict[int, bytes], watch: Stopwatch) -> Iterator[int]:
    """Yields each step that the simulator comes to. When it is behind time, it skips to the next waypoint."""
    stops = sorted(step for step in waypoints if step < len(actions))  # a step must follow, to draw the screen
    simulator.reset()
    step = 0
    yield step
    while step < len(actions) and watch.share_used < _OVERTIME:
        ahead = bisect_right(stops, step)
        if ahead < len(stops) and _is_behind(watch, step, len(actions)):
            step = stops[ahead]
            simulator.restore(waypoints[step])
        simulator.step(actions[step])
        step += 1
        yield step


def _resized(screen: Bytes, is_atari: bool) -> Any:
    height, width = screen.shape[:2]
    scale = _LONGEST_SIDE / max(height, width)
    size = (2 * width, height) if is_atari else (width * scale, height * scale)  # the console's pixels were wide
    even = [2 * math.ceil(side / 2) for side in size]
    return cv2.resize(screen, even, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_NEAREST)
