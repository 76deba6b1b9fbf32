"""The best trajectory as a small video, played once for both that and its route on the map."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from itertools import chain
from typing import Any, NamedTuple

import av
import cv2

from archive.memory import best_record
from archive.reader import Reader
from goexplore.envs.atari import FRAMES_PER_SECOND, FRAMES_PER_STEP, Atari
from goexplore.envs.simulator import Bytes, Simulator
from goexplore.views.report.budget import Budget, Stopwatch
from goexplore.views.report.pictures import data_address, encode_picture
from goexplore.views.report.room_map import RoomMap

_PICTURES_A_SECOND = FRAMES_PER_SECOND // FRAMES_PER_STEP
_MOST_PICTURES = 1500
_LONGEST_SIDE = 480  # pixels
_HEAD_START = 0.1  # the share of the time that may be used before any step is due
_OVERTIME = 1.25  # at this share of the time, the video ends wherever it is

# The cells whose own trajectory is a beginning of the named one.
_ON_THE_WAY = """
    WITH RECURSIVE chain(id, last) AS (
        SELECT segment_id, length FROM t_records WHERE name = :name
        UNION SELECT parent_id, start FROM t_segments JOIN chain USING (id))
    SELECT length, snapshot FROM t_cells JOIN chain ON segment_id = chain.id WHERE length <= last"""


class Film(NamedTuple):
    address: str
    poster: str  # its last picture
    steps: int
    steps_a_picture: int
    is_cut: bool
    is_atari: bool


def film_best(reader: Reader, simulator: Simulator, budget: Budget, rooms: RoomMap | None) -> Film:
    actions = reader.best_trajectory().actions
    stride, is_atari = math.ceil(len(actions) / _MOST_PICTURES) or 1, isinstance(simulator, Atari)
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

    seconds = (len(actions) // stride + 2) / _PICTURES_A_SECOND
    video = _encode(
        screens(), is_atari, bytes_a_second=0.75 * budget.video_bytes / (seconds + 1)
    )  # base 64 adds a third
    return Film(
        data_address("video/mp4", video),
        encode_picture(simulator.rgb, _LONGEST_SIDE),
        len(actions),
        stride,
        is_cut,
        is_atari,
    )


def _waypoints(reader: Reader, simulator: Simulator) -> dict[int, bytes]:
    """Snapshots along the best trajectory, by step."""
    if not isinstance(simulator, Atari):
        return {}
    name = best_record({row["name"]: row["score"] for row in reader.rows("SELECT * FROM best")})
    rows = reader.rows(_ON_THE_WAY, name=name)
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


def _encode(screens: Iterable[Bytes], is_atari: bool, bytes_a_second: float) -> bytes:
    """Smaller and three times as quick as `replay`'s video, which has a caption and four times the pixels."""
    remaining = iter(screens)
    first = next(remaining)
    height, width = first.shape[:2]
    scale = _LONGEST_SIDE / max(height, width)
    size = (2 * width, height) if is_atari else (width * scale, height * scale)  # the console's pixels were wide
    even = [2 * math.ceil(side / 2) for side in size]
    how = cv2.INTER_AREA if scale < 1 else cv2.INTER_NEAREST
    most_bits = str(min(max(int(8 * bytes_a_second), 1000), 10**7))
    options = {"crf": "22", "preset": "superfast", "threads": "1", "maxrate": most_bits, "bufsize": most_bits}
    file = BytesIO()
    with av.open(file, "w", format="mp4") as container:
        stream: Any = container.add_stream("libx264", _PICTURES_A_SECOND, options)
        (stream.width, stream.height), stream.pix_fmt = even, "yuv420p"
        for screen in chain([first], remaining):
            planes: Any = cv2.cvtColor(cv2.resize(screen, even, interpolation=how), cv2.COLOR_RGB2YUV_I420)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv420p")))
        container.mux(stream.encode())
    return file.getvalue()
