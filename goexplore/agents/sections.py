"""Frames that hold several kinds of thing, such as a map and an instruction. Each section has its own encoder."""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d

from goexplore.agents.encoders import (
    WIDTH,
    Encoder,
    GridEncoder,
    PixelEncoder,
    RamEncoder,
    SparseEncoder,
    VectorEncoder,
    WordEncoder,
    once_each,
)
from goexplore.agents.spaces import Grid, Section, Spaces

_THUMBNAIL = 16  # pixels a side


def make_encoder(spaces: Spaces, width: int = WIDTH, octaves: int = 0) -> Encoder:
    size = spaces.stack_shape[1]
    if spaces.sections:
        return SectionEncoder(spaces.sections, spaces.stack_shape[0], octaves)
    if spaces.grid:
        return GridEncoder(spaces.grid, size)
    if spaces.obs == "pixels":
        return SparseEncoder() if spaces.is_sparse else PixelEncoder(spaces.stack_shape)
    return RamEncoder(size, width) if spaces.obs == "ram" else VectorEncoder(size, width, octaves)


def split(frames: Tensor, sections: Sequence[Section]) -> Iterator[Tensor]:
    """[..., bytes] -> each section's values, [..., its shape]"""
    for section, piece in zip(sections, frames.split([each.byte_count for each in sections], dim=-1), strict=True):
        if section.dtype != "uint8":  # Only a copy is sure to begin at a multiple of the new size.
            piece = piece.clone(memory_format=torch.contiguous_format).view(getattr(torch, section.dtype))
        yield piece.unflatten(-1, section.shape)


class SectionEncoder(Encoder):
    """It sums what the sections' encoders give. Words also steer the reading of each grid."""

    width = GridEncoder.width

    def __init__(self, sections: Sequence[Section], depth: int, octaves: int) -> None:
        super().__init__()
        self._sections = sections
        word_width = WordEncoder.width * sum(each.kind == "words" for each in sections)
        self.parts = nn.ModuleList(self._encoder_of(each, depth, octaves, word_width) for each in sections)
        self.words = nn.Linear(word_width, self.width, bias=False) if word_width else None
        if self.words:  # Most of a text never changes, and would at first drown the other sections.
            self.words.weight.data *= 0.1

    def _encoder_of(self, section: Section, depth: int, octaves: int, word_width: int) -> Encoder:
        size = math.prod(section.shape)
        match section.kind:
            case "words":
                return WordEncoder(size)
            case "grid":
                return GridEncoder(Grid(0, *section.shape), size, section.values, word_width)
            case "symbols":
                return RamEncoder(size, self.width)
            case "image":
                return PixelEncoder((depth, *section.shape), self.width)
        return VectorEncoder(size, self.width, octaves)

    def adapt(self, frames: Tensor) -> None:
        for part, piece in zip(self.parts, split(frames, self._sections), strict=True):
            part.adapt(piece)  # type: ignore[operator]

    def forward(self, frames: Tensor) -> Tensor:
        return once_each(self._encode, frames)

    def _encode(self, frames: Tensor) -> Tensor:
        pieces = list(zip(self.parts, split(frames, self._sections), strict=True))
        terms = []
        words = None
        if self.words:
            words = torch.cat([part(piece) for part, piece in pieces if isinstance(part, WordEncoder)], dim=1)
            terms.append(self.words(words))
        for part, piece in pieces:
            if isinstance(part, GridEncoder):
                terms.append(part.encode(piece[:, -1].flatten(1), words))
            elif isinstance(part, PixelEncoder):
                terms.append(part.encode(piece))
            elif isinstance(part, RamEncoder):
                terms.append(part(piece[:, [0, -1]]))
            elif isinstance(part, VectorEncoder):
                terms.append(part(piece[:, -1]))
        return sum(terms[1:], terms[0])  # type: ignore[no-any-return]


def plain_frames(frames: Tensor, spaces: Spaces) -> Tensor:
    """A batch as a bonus takes it: an image is grey, and sections become one vector."""
    if spaces.sections:
        return torch.cat(list(map(_as_vector, spaces.sections, split(frames, spaces.sections))), dim=1)
    has_channels = len(spaces.stack_shape) > 3
    return frames.float().mean(dim=-1).round().byte() if has_channels else frames


def plain_spaces(spaces: Spaces) -> Spaces:
    """Those that describe `plain_frames`."""
    depth, *shape = spaces.stack_shape
    plain = plain_frames(torch.zeros(1, *shape, dtype=torch.uint8), spaces)
    obs = "vector" if spaces.sections else spaces.obs
    return spaces._replace(obs=obs, stack_shape=(depth, *plain.shape[1:]), sections=())


def _as_vector(section: Section, values: Tensor) -> Tensor:
    if section.kind == "numbers":
        return values
    if section.kind == "image":
        return adaptive_avg_pool2d(values.float().mean(dim=-1), _THUMBNAIL).flatten(1) / 255
    if section.kind == "words":  # Few of their bits are set, so each byte can stand for its own.
        return values.bool().float()
    bits = torch.arange((max(section.values, default=256) - 1).bit_length())
    return (values[..., None] >> bits & 1).flatten(1).float()
