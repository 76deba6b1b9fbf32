"""MP4 and GIF files, written a picture at a time."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import IO, Any, NamedTuple

import av
import cv2
import numpy as np

from goexplore.envs.atari import FRAMES_PER_SECOND
from goexplore.envs.spec import FRAMES_PER_STEP, Bytes
from goexplore.errors import GoExploreError
from goexplore.files import Output
from goexplore.units import format_score

PICTURES_A_SECOND = FRAMES_PER_SECOND // FRAMES_PER_STEP

_PIXEL_WIDTH, _PIXEL_HEIGHT = 4, 2  # a television drew the console's pixels about twice as wide as tall
_WIDTH, _CAPTION_HEIGHT = 640, 28
_WORD_WIDTH = 54  # pixels, with a margin
_LEAST_LIKENESS = 0.8  # a correlation


class Shot(NamedTuple):
    """The game after one step."""

    screen: Bytes
    title: str
    score: float
    step: int
    is_atari: bool = True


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
    likeness = cv2.matchTemplate(picture[-_CAPTION_HEIGHT:], word, cv2.TM_CCOEFF_NORMED)
    return bool(likeness.max() >= _LEAST_LIKENESS)


_OUTPUT = Output("video", _has_our_caption)


def check_video(path: Path) -> None:
    if path.suffix.lower() not in (".mp4", ".gif"):
        raise GoExploreError(f"The video's name must end in .mp4 or .gif, not {path.name!r}.")
    _OUTPUT.check(path)


def write_video(path: Path, shots: Iterable[Shot]) -> None:
    with _OUTPUT.replacing(path) as draft:
        if path.suffix.lower() == ".mp4":
            encode_mp4(f"file:{draft}", map(draw, shots), {"crf": "18", "preset": "veryfast"})
        else:
            pictures = (draw(shot) if shot.is_atari else _in_few_colours(draw(shot)) for shot in shots)
            with av.open(f"file:{draft}", "w", format="gif") as container:
                _encode(container, "gif", {}, map(_Palette().frame, pictures))


def encode_mp4(file: str | IO[bytes], pictures: Iterable[Bytes], options: dict[str, str]) -> None:
    """The pictures' sides are even, and the options are x264's."""
    planes: Iterable[Any] = (cv2.cvtColor(picture, cv2.COLOR_RGB2YUV_I420) for picture in pictures)
    streams_early = {"movflags": "+faststart"} if isinstance(file, str) else {}  # which reopens the file by name
    with av.open(file, "w", format="mp4", options=streams_early) as container:
        _encode(container, "libx264", options, (av.VideoFrame.from_ndarray(each, "yuv420p") for each in planes))


def _encode(container: Any, codec: str, options: dict[str, str], frames: Iterable[av.VideoFrame]) -> None:
    stream = container.add_stream(codec, PICTURES_A_SECOND, options)
    for number, frame in enumerate(frames):
        if number == 0:
            stream.width, stream.height, stream.pix_fmt = frame.width, frame.height, frame.format.name
        frame.pts, frame.time_base = number, Fraction(1, PICTURES_A_SECOND)
        container.mux(stream.encode(frame))
    container.mux(stream.encode())


def _in_few_colours(picture: Bytes) -> Bytes:
    """Six levels of each primary fit a GIF's palette, as the console's own colours do."""
    return (np.round(picture / 51) * 51).astype(np.uint8)


def draw(shot: Shot) -> Bytes:
    height, width = shot.screen.shape[:2]
    size = (
        (_PIXEL_WIDTH * width, _PIXEL_HEIGHT * height)
        if shot.is_atari
        else (_WIDTH, 2 * max(_WIDTH * height // width // 2, 1))
    )
    is_blocky = shot.is_atari or width <= _WIDTH // 4
    screen = cv2.resize(shot.screen, size, interpolation=cv2.INTER_NEAREST if is_blocky else cv2.INTER_LINEAR)
    frame = shot.step * (FRAMES_PER_STEP if shot.is_atari else 1)
    text = f"{shot.title}    score {format_score(shot.score)}    frame {frame:,}"
    return np.vstack([screen, cv2.cvtColor(_caption(text), cv2.COLOR_GRAY2RGB)]).astype(np.uint8)


def _caption(text: str) -> Bytes:
    caption = np.zeros((_CAPTION_HEIGHT, _WIDTH), np.uint8)
    cv2.putText(caption, text, (10, 19), cv2.FONT_HERSHEY_SIMPLEX, 0.55, 255)
    return caption // 64 * 85  # four greys keep the letters smooth and leave the GIF's palette to the game


class _Palette:
    """The console has 128 colours, so a GIF can hold each one exactly."""

    def __init__(self) -> None:
        self._index_of = np.zeros(1 << 24, np.uint8)  # by colour; 0 until the colour is seen
        self._argb = np.zeros((256, 4), np.uint8)
        self._argb[:, 0] = 255
        self._used = 1

    def frame(self, picture: Bytes) -> av.VideoFrame:
        colours = picture @ np.array([1 << 16, 1 << 8, 1], np.int32)
        for colour in np.unique(colours[self._index_of[colours] == 0]):
            self._index_of[colour] = self._used
            self._argb[self._used, 1:] = list(int(colour).to_bytes(3))
            self._used += 1
        return av.VideoFrame.from_ndarray((self._index_of[colours], self._argb), format="pal8")  # type: ignore[arg-type]
