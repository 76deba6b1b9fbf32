"""Pictures and small videos as `data:` addresses, made within a budget of bytes and time."""

import base64
import math
import time
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from io import BytesIO
from itertools import chain, islice, takewhile
from typing import NamedTuple, Self

from PIL import Image

from archive.reader import Reader
from goexplore.envs.atari import NOOP
from goexplore.envs.simulator import Simulator
from goexplore.envs.spec import Bytes
from goexplore.views.video import PICTURES_A_SECOND, Shot, recording

MOST_PICTURES = 1500  # A video has no more.
_LONGEST_SIDE = 480  # A video's longer side has this many pixels, unless the screen is a console's.
_HEAD_START = 0.1  # This share of a video's time may be used before any step is due.
_OVERTIME = 1.25  # At this share of its time, a video ends wherever it is.

# The cells whose own trajectory is a beginning of the named one.
_ON_THE_WAY = """
    WITH RECURSIVE chain(id, last) AS (
        SELECT segment_id, length FROM t_records WHERE name = :name
        UNION SELECT parent_id, start FROM t_segments JOIN chain USING (id))
    SELECT length, snapshot FROM t_cells JOIN chain ON segment_id = chain.id WHERE length <= last"""


@dataclass(frozen=True)
class PageBudget:
    """Bytes are counted as written in the page. A slower machine fits fewer pictures into the seconds."""

    list_bytes: float = 8e6
    picture_bytes: float = 7e6
    video_bytes: float = 3e6
    seconds: float = 18
    began: float = field(default_factory=time.monotonic)

    @property
    def time_used(self) -> float:
        """As a share of the seconds."""
        return (time.monotonic() - self.began) / self.seconds

    def lasting(self, share: float) -> Self:
        """The same bytes, and from now on this share of the seconds."""
        return replace(self, seconds=max(share * self.seconds, 0.01), began=time.monotonic())

    def for_job(self, number: int, jobs: int) -> "PageBudget":
        """Each has an equal part of the bytes. What the earlier ones have left of the time, the others share."""
        seconds = self.lasting((1 - self.time_used) / (jobs - number)).seconds
        return PageBudget(self.list_bytes / jobs, self.picture_bytes / jobs, self.video_bytes / jobs, seconds)


def encode_picture(screen: Bytes, longest_side: int = 240) -> str:
    """One that has at most 256 colours loses none of them."""
    image = Image.fromarray(screen)
    image.thumbnail((longest_side, longest_side), Image.Resampling.BOX)
    file = BytesIO()
    is_lossless = bool(image.getcolors())
    image.save(file, "WEBP", lossless=is_lossless, quality=0 if is_lossless else 80, method=1)  # 0 is least effort.
    return _data_address("image/webp", file)


def _data_address(media_type: str, file: BytesIO) -> str:
    return f"data:{media_type};base64,{base64.b64encode(file.getvalue()).decode()}"


class Film(NamedTuple):
    address: str
    poster: str
    last: Shot
    is_cut: bool = False
    steps_a_picture: int = 1


def _encode_film(shots: Iterable[Shot], most_pictures: int, budget: PageBudget) -> Film:
    seconds = most_pictures / PICTURES_A_SECOND
    bits_a_second = 6 * budget.video_bytes / (seconds + 1)  # In base 64, a byte of the page holds 6 bits.
    most_bits = str(min(max(int(bits_a_second), 1000), 10**7))
    options = {"crf": "22", "preset": "superfast", "threads": "1", "maxrate": most_bits, "bufsize": most_bits}
    file = BytesIO()
    with recording(file, options) as record:
        for shot in shots:
            rows, columns = shot.screen.shape[:2]
            scale = 2 if shot.traits.has_wide_pixels else _LONGEST_SIDE / max(rows, columns)
            record(shot.resized(scale * columns))
    return Film(_data_address("video/mp4", file), encode_picture(shot.screen, _LONGEST_SIDE), shot)


def film_episode(shots: Iterator[Shot], budget: PageBudget) -> Film:
    """As much of its beginning as the budget allows."""
    first = next(shots)
    budget = budget.lasting(1)  # The time counts from now, as loading torch takes seconds.
    in_time = takewhile(lambda _: budget.time_used < 1, islice(shots, MOST_PICTURES))
    film = _encode_film(chain([first], in_time), MOST_PICTURES, budget)
    return film._replace(is_cut=next(shots, None) is not None)


def film_best(reader: Reader, simulator: Simulator, budget: PageBudget, on_step: Callable[[bool], None]) -> Film:
    """When it is behind time, it skips to the next cell on the way if it can. Otherwise it leaves out pictures.

    `on_step` is called after each step, and is told whether that followed a skip.
    """
    actions = reader.best_trajectory().actions
    traits = simulator.env_spec.traits
    stride = math.ceil(len(actions) / MOST_PICTURES) or 1
    on_the_way = reader.rows(_ON_THE_WAY, name=reader.best_record()["name"]) if traits.stores_snapshots else []
    snapshots = {row["length"]: row["snapshot"] for row in on_the_way if simulator.is_intact(row["snapshot"])}
    stops = sorted(step for step in snapshots if step < len(actions))  # A step must follow, to draw the screen.
    simulator.reset()
    first = Shot.of(simulator, "", 0, 0)
    budget = budget.lasting(1)  # The time counts from now, as the first drawing may be slow.
    is_cut = False

    def shots() -> Iterator[Shot]:
        nonlocal is_cut
        yield first
        step = 0
        while step < len(actions) and budget.time_used < _OVERTIME:
            is_behind = budget.time_used > _HEAD_START + (1 - _HEAD_START) * step / len(actions)
            ahead = bisect_right(stops, step)
            skips = is_behind and ahead < len(stops)
            if skips:
                step = stops[ahead]
                simulator.restore(snapshots[step])
            simulator.step(actions[step])
            step += 1
            on_step(skips)
            hurries = is_behind and not traits.stores_snapshots  # There, drawing costs far more than a step.
            is_cut |= skips or hurries
            if step == len(actions) or (step % stride == 0 and not hurries):
                yield Shot.of(simulator, "", 0, step)
        if traits.screen_lags:
            simulator.step(NOOP)
            yield Shot.of(simulator, "", 0, step)

    film = _encode_film(shots(), len(actions) // stride + 2, budget)
    return film._replace(is_cut=is_cut or film.last.step < len(actions), steps_a_picture=stride)
