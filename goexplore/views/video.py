"""MP4 and GIF files, written a picture at a time."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

import av
import cv2
import numpy as np

from goexplore.envs.simulator import Simulator
from goexplore.envs.spec import Bytes
from goexplore.envs.traits import Traits
from goexplore.errors import GoExploreError
from goexplore.files import Output
from goexplore.units import format_score

PICTURES_A_SECOND = 15  # With a picture for each step, this is the true speed of an Atari game.

_WIDTH = 640
_CAPTION_HEIGHT = 28
_WORD_WIDTH = 54  # The word "score" takes this many pixels, with its margin.
_LEAST_CORRELATION = 0.8
_COLOUR_STEP = 51  # This leaves six levels of each primary, and their 216 colours fit a GIF's palette.


class Shot(NamedTuple):
    """An environment after one step."""

    screen: Bytes
    title: str
    score: float
    step: int
    traits: Traits

    @classmethod
    def of(cls, simulator: Simulator, title: str, score: float, step: int) -> Self:
        return cls(simulator.rgb, title, score, step, simulator.env_spec.traits)

    def resized(self, width: float) -> Any:
        """The screen in its true proportions. Its sides are even, as H.264 needs."""
        rows, columns = self.screen.shape[:2]
        height = width * rows / columns / (2 if self.traits.has_wide_pixels else 1)
        size = [2 * max(round(side / 2), 1) for side in (width, height)]
        return cv2.resize(self.screen, size, interpolation=cv2.INTER_AREA)

    def captioned(self) -> Bytes:
        text = f"{self.title}    score {format_score(self.score)}    frame {self.step * self.traits.frames_a_step:,}"
        return np.vstack([self.resized(_WIDTH), cv2.cvtColor(_caption(text), cv2.COLOR_GRAY2RGB)])


def _caption(text: str) -> Bytes:
    caption = np.zeros((_CAPTION_HEIGHT, _WIDTH), np.uint8)
    cv2.putText(caption, text, (10, 19), cv2.FONT_HERSHEY_SIMPLEX, 0.55, 255)
    return caption // 64 * 85  # Four greys keep the letters smooth, and leave a GIF's palette to the game.


def _has_our_caption(path: Path) -> bool:
    """Every video that goexplore has written shows the word "score" in the same letters, below its first picture."""
    try:
        with av.open(f"file:{path}", format=path.suffix.lower().lstrip(".")) as container:
            picture = next(container.decode(video=0)).to_ndarray(format="gray")
    except (av.FFmpegError, IndexError, StopIteration):
        return False
    if picture.shape[1] != _WIDTH or len(picture) <= _CAPTION_HEIGHT:
        return False
    word = _caption("score")[:, :_WORD_WIDTH]
    return bool(cv2.matchTemplate(picture[-_CAPTION_HEIGHT:], word, cv2.TM_CCOEFF_NORMED).max() >= _LEAST_CORRELATION)


_OUTPUT = Output("video", _has_our_caption)


def check_video(path: Path) -> None:
    if path.suffix.lower() not in (".mp4", ".gif"):
        raise GoExploreError(f"The video's name must end in .mp4 or .gif, not {path.name!r}.")
    _OUTPUT.check(path)


def write_video(path: Path, shots: Iterable[Shot]) -> None:
    is_gif = path.suffix.lower() == ".gif"
    options = {} if is_gif else {"crf": "18", "preset": "veryfast"}
    with _OUTPUT.replacing(path) as draft, recording(f"file:{draft}", options, is_gif) as record:
        for shot in shots:
            picture = shot.captioned()
            if is_gif and not shot.traits.has_wide_pixels:  # A console's own colours are few enough.
                picture = np.round(picture / _COLOUR_STEP).astype(np.uint8) * _COLOUR_STEP
            record(picture)


@contextmanager
def recording(
    file: str | IO[bytes], options: dict[str, str], is_gif: bool = False
) -> Iterator[Callable[[Bytes], None]]:
    """Yields a function that adds a picture to the video. The options are the encoder's."""
    to_frame = _Palette().frame if is_gif else _yuv_frame
    numbers = count()
    # This lets a video play before it has loaded. FFmpeg needs the file's name for it.
    layout = {"movflags": "+faststart"} if isinstance(file, str) and not is_gif else {}
    with av.open(file, "w", format="gif" if is_gif else "mp4", options=layout) as container:
        stream: Any = container.add_stream("gif" if is_gif else "libx264", PICTURES_A_SECOND, options)

        def record(picture: Bytes) -> None:
            frame = to_frame(picture)
            frame.pts = next(numbers)
            if frame.pts == 0:
                stream.width = frame.width
                stream.height = frame.height
                stream.pix_fmt = frame.format.name
            container.mux(stream.encode(frame))

        yield record
        container.mux(stream.encode())


def _yuv_frame(picture: Any) -> av.VideoFrame:
    planes: Any = cv2.cvtColor(picture, cv2.COLOR_RGB2YUV_I420)
    return av.VideoFrame.from_ndarray(planes, "yuv420p")


class _Palette:
    """A GIF's colours, in the order in which they were first seen. Each is held exactly."""

    def __init__(self) -> None:
        self._index_of = np.zeros(1 << 24, np.uint8)  # This is 0 for a colour that has not been seen.
        self._argb = np.full((256, 4), 255, np.uint8)
        self._used = 0

    def frame(self, picture: Bytes) -> av.VideoFrame:
        colours = picture @ np.array([1 << 16, 1 << 8, 1], np.int32)
        for colour in np.unique(colours[self._index_of[colours] == 0]):
            self._used += 1
            self._index_of[colour] = self._used
            self._argb[self._used, 1:] = list(int(colour).to_bytes(3))
        return av.VideoFrame.from_ndarray((self._index_of[colours], self._argb), "pal8")  # type: ignore[arg-type]
