"""A network's first layers, for each kind of observation."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import Buffer, Parameter
from torch.nn.functional import embedding, embedding_bag, layer_norm, max_pool2d

from goexplore.agents.layers import initialise
from goexplore.agents.spaces import Array, Grid
from goexplore.agents.sparse import FEATURE_BYTES, FEATURE_COUNT, LEGS, PHASE, PHASES, bags_of_bits

WIDTH = 256

# A byte is looked up by four of its bits at a time, from these shifts. With a few chosen bytes, a middle range lets
# neighbouring positions share what they learn. All 128 get by on their halves and half the width, to stay quick.
_FEW_BYTES = 32
_OVERLAPPING, _HALVES = (0, 2, 4), (0, 4)
_ROWS_A_RANGE = 16

_SYMBOL_WIDTH, _GRID_FILTERS = 16, 32
_QUERIES = 8  # that words put to each square of a grid
_REACH = 3  # A grid's coordinates run from minus this to this.
_MATCH_GAIN, _PLACE_GAIN = 0.75, 4  # so that the network learns to follow words before it learns their grids by heart
_MOST_SQUARES, _POOLED_SQUARES = 1024, 256  # A grid with more than the first is pooled to about the second.
_WORD_WIDTH = 64

_SPARSE_WIDTH, _PRIVILEGED_WIDTH = 64, 32
# These are a sparse feature's rows for being there, for coming and for going. The last two are rare, so they share the
# second half of the table, in opposite orders.
_FEATURES = np.arange(FEATURE_COUNT)
_ROWS = np.concatenate([_FEATURES, FEATURE_COUNT + _FEATURES, FEATURE_COUNT + _FEATURES[::-1]])
_HARMONICS = (1, 2, 4, 8)  # of the clock's period
_GATE_HARMONICS = (1,) * 6 + (2,) * 6 + (4,) * 3 + (8,)  # a sine and a cosine of each fill _PRIVILEGED_WIDTH
_PHASE_GAIN, _GATE_GAIN = 8, 3  # so that their few weights learn as fast as a sum of rows does

# Emulated, bfloat16 is slower than float32. The test is private to torch, so a later release may lack it.
_CPU_HAS_BF16 = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
_CONTRAST = 64  # grey levels to one unit of input
_STACKS_A_THREAD = 32  # convolved at once, so as to stay in the cache


class _SumOfRows(torch.autograd.Function):
    """`embedding_bag`, whose own backward pass on a CPU is three times as slow as another `embedding_bag`."""

    @staticmethod
    def forward(context: Any, rows: Tensor, table: Tensor, starts: Tensor) -> Tensor:
        context.bags = rows.numpy(), starts.numpy(), len(table)
        return embedding_bag(rows, table.detach(), starts, mode="sum")

    @staticmethod
    def backward(context: Any, gradients: Tensor) -> tuple[None, Tensor, None]:
        rows, starts, table_size = context.bags
        users = np.arange(len(starts)).repeat(np.diff(starts, append=len(rows)))
        by_row = torch.from_numpy(users[rows.astype(np.uint16).argsort(kind="stable")])  # a radix sort
        counts = torch.from_numpy(np.bincount(rows, minlength=table_size))
        return None, embedding_bag(by_row, gradients.contiguous(), counts.cumsum(0) - counts, mode="sum"), None


def _sum_of_rows(rows: Tensor, table: Tensor, starts: Tensor | None = None) -> Tensor:
    """[batch, rows] -> [batch, width]. If their numbers differ, `rows` is flat and `starts` [batch] divides it."""
    if starts is None:
        starts = torch.arange(0, rows.numel(), rows.shape[1], device=rows.device)
        rows = rows.flatten()
    if rows.is_mps:  # MPS lacks `embedding_bag` before torch 2.10.
        return _sum_by_indexing(rows, table, starts)
    if rows.is_cpu and table.requires_grad and torch.is_grad_enabled():
        return _SumOfRows.apply(rows, table, starts)  # type: ignore[no-any-return, no-untyped-call]
    return embedding_bag(rows, table, starts, mode="sum")


def _sum_by_indexing(rows: Tensor, table: Tensor, starts: Tensor) -> Tensor:
    samples = torch.searchsorted(starts, torch.arange(len(rows), device=rows.device), right=True) - 1
    return table.new_zeros(len(starts), table.shape[1]).index_add(0, samples, table[rows])


def once_each(encode: Callable[[Tensor], Tensor], frames: Tensor) -> Tensor:
    """Many actions change nothing, so an update's views repeat, and each is worth encoding only once."""
    if not (frames.is_cpu and torch.is_grad_enabled()):
        return encode(frames)
    views = frames.flatten(1).contiguous().numpy()
    _, firsts, inverse = np.unique(views.view(f"V{views[0].nbytes}")[:, 0], return_index=True, return_inverse=True)
    return encode(frames[torch.from_numpy(firsts)]).index_select(0, torch.from_numpy(inverse))


class Encoder(nn.Module):
    """It maps stacks of frames, [batch, frames, ...], to [batch, width]."""

    width = WIDTH

    def adapt(self, frames: Tensor) -> None:
        """Learn what is usual from these frames, which are in order of time. Most take their input as it comes."""


class RamEncoder(Encoder):
    """A byte is a name more often than an amount, so each of its values gets a vector of its own.

    So does whether it has just risen or fallen, which tells the way that things are moving.
    """

    _kept: tuple[tuple[int, int], Tensor] | None = None

    def __init__(self, byte_count: int, width: int = WIDTH) -> None:
        super().__init__()
        shifts, self.width = (_OVERLAPPING, width) if byte_count <= _FEW_BYTES else (_HALVES, min(width, WIDTH // 2))
        sizes = torch.tensor([_ROWS_A_RANGE] * len(shifts) + [3]).repeat(byte_count)
        self.shifts = Buffer(torch.tensor(shifts), persistent=False)
        self.offsets = Buffer(sizes.cumsum(0) - sizes, persistent=False)
        self.usual = Buffer(torch.zeros(int(sizes.sum())))
        self.table = Parameter(torch.randn(len(self.usual), self.width) * 0.5 * len(sizes) ** -0.5)

    def adapt(self, frames: Tensor) -> None:
        """Take the usual input away from every input. Otherwise the rows of bytes that seldom change all get the
        same gradient, and together move the sum many times as far as the learning rate means to."""
        rows = self._rows(torch.stack([frames[:-1], frames[1:]], dim=1))
        self.usual.copy_(rows.flatten().bincount(minlength=len(self.usual)) / len(rows))

    def forward(self, frames: Tensor) -> Tensor:
        table = self.table if torch.is_grad_enabled() else self.table.detach()
        return _sum_of_rows(self._rows(frames), table) - self._usual_sum(table)

    def _usual_sum(self, table: Tensor) -> Tensor:
        """An actor keeps this until its weights change, as reading the whole table would be most of its work."""
        if not torch.is_inference_mode_enabled() or table.is_inference():
            self._kept = None
            return self.usual @ table
        versions = self.table._version, self.usual._version  # Loading other weights changes these.
        if self._kept is None or self._kept[0] != versions:
            self._kept = versions, self.usual @ table
        return self._kept[1]

    def _rows(self, frames: Tensor) -> Tensor:
        before, now = frames.long()[..., None].unbind(1)
        ranges = (now >> self.shifts) & (_ROWS_A_RANGE - 1)
        return torch.cat([ranges, (now - before).sign() + 1], dim=2).flatten(1) + self.offsets


class WordEncoder(Encoder):
    """Each bit of a frame is a term, such as a word or a word in its place, and has a vector. Those are summed."""

    width = _WORD_WIDTH

    def __init__(self, byte_count: int) -> None:
        super().__init__()
        self.table = Parameter(torch.randn(8 * byte_count, self.width) * 0.02)

    def forward(self, frames: Tensor) -> Tensor:
        bags = bags_of_bits(frames[:, -1].cpu().numpy())
        rows, starts = (torch.as_tensor(each, dtype=torch.long, device=frames.device) for each in bags)
        return layer_norm(_sum_of_rows(rows, self.table, starts), [self.width])


class GridEncoder(Encoder):
    """A symbol means the same on every square, so all squares share its vector and a convolution over those.

    Each filter's largest value says that something is in view, wherever it is. Each half of any other byte has a
    vector for each of its values. Only the latest frame is read.

    Words become queries, and how well a square matches each one is a further channel. Where each matches best is read
    off as two coordinates. So the way to "the red ball" and the way to "the blue key" are learnt as one.
    """

    width = WIDTH // 2

    def __init__(self, grid: Grid, length: int, values: Sequence[int] = (), word_width: int = 0) -> None:
        """`length` is a frame's. `values` are those of each channel, which by default is a byte."""
        super().__init__()
        first, height, width, channels = self._grid = grid
        end = first + height * width * channels
        self._squares = slice(first, end)
        self._pooling = 1 if height * width <= _MOST_SQUARES else math.ceil((height * width / _POOLED_SQUARES) ** 0.5)
        filtered_squares = math.ceil((height - 1) / self._pooling) * math.ceil((width - 1) / self._pooling)
        sizes = torch.tensor(values or [256] * channels)
        self.offsets = Buffer(sizes.cumsum(0) - sizes, persistent=False)
        self.others = Buffer(torch.tensor([*range(first), *range(end, length)]), persistent=False)
        self.symbols = Parameter(torch.randn(int(sizes.sum()), _SYMBOL_WIDTH) * channels**-0.5)
        self.queries = nn.Linear(word_width, _SYMBOL_WIDTH * _QUERIES) if word_width else None
        self.places = nn.Linear(3 * _QUERIES, self.width, bias=False) if word_width else None
        sides = (torch.linspace(-_REACH, _REACH, side) for side in (height, width))
        self.coordinates = Buffer(torch.cartesian_prod(*sides), persistent=False)
        self.convolution = nn.Conv2d(_SYMBOL_WIDTH + _QUERIES * bool(word_width), _GRID_FILTERS, 2)
        self.linear = nn.Linear(_GRID_FILTERS * filtered_squares, self.width)
        self.anywhere = nn.Linear(_GRID_FILTERS, self.width, bias=False)
        self.table = Parameter(torch.randn(32 * len(self.others), self.width) * 0.1)
        initialise(self.convolution)
        initialise(self.linear, gain=1)

    def forward(self, frames: Tensor) -> Tensor:
        return once_each(self.encode, frames[:, -1])

    def encode(self, frame: Tensor, words: Tensor | None = None) -> Tensor:
        """[batch, length] and [batch, word_width] -> [batch, width]"""
        _, height, width, channels = self._grid
        now = frame.long()
        squares = _sum_of_rows(now[:, self._squares].reshape(-1, channels) + self.offsets, self.symbols)
        squares = squares.view(len(now), -1, _SYMBOL_WIDTH)
        found: Tensor | float = 0
        if self.queries:
            matches = squares @ (_MATCH_GAIN * self.queries(words)).view(-1, _SYMBOL_WIDTH, _QUERIES)
            found = self._locate(matches)
            squares = torch.cat([squares, matches.relu()], dim=2)
        filtered = self.convolution(squares.unflatten(1, (height, width)).permute(0, 3, 1, 2)).relu()
        if self._pooling > 1:
            filtered = max_pool2d(filtered, self._pooling, ceil_mode=True)
        filtered = filtered.permute(0, 2, 3, 1).flatten(1, 2)  # [batch, squares, filters]
        features: Tensor = self.linear(filtered.flatten(1)) + self.anywhere(filtered.amax(dim=1)) + found
        if not len(self.others):
            return features
        others = now[:, self.others]
        halves = torch.stack([others % 16, others // 16], dim=2).flatten(1)
        return features + _sum_of_rows(halves + 16 * torch.arange(halves.shape[1], device=now.device), self.table)

    def _locate(self, matches: Tensor) -> Tensor:
        """[batch, squares, queries] -> [batch, width], by a spatial softmax (Levine et al., 2016)."""
        assert self.places
        by_query = matches.transpose(1, 2)
        where = by_query.softmax(dim=2) @ self.coordinates
        how_well = by_query.amax(dim=2, keepdim=True)
        return _PLACE_GAIN * self.places(torch.cat([where, how_well], dim=2).flatten(1))  # type: ignore[no-any-return]


class PixelEncoder(Encoder):
    """A stack is grey, [frames, height, width], or has its channels last. Then its sides are multiples of 8."""

    def __init__(self, shape: tuple[int, ...], width: int = WIDTH) -> None:
        super().__init__()
        self.width = width
        depth, rows, columns, *channels = shape
        planes = depth * math.prod(channels)
        first = nn.Conv2d(planes, 16, 8, 4, padding=2 if channels else 0)
        self.background = Buffer(torch.zeros(shape[1:]))
        self.convolutions = nn.Sequential(first, nn.ReLU(), nn.Conv2d(16, 32, 4, 2), nn.ReLU())
        self.linear = nn.Linear(self.convolutions(torch.zeros(planes, rows, columns)).numel(), width)
        initialise(self)

    def adapt(self, frames: Tensor) -> None:
        """Take the usual screen away from every input, so that what moves stands out."""
        self.background.copy_(frames.median(dim=0).values)

    def forward(self, frames: Tensor) -> Tensor:
        """A game's stacks hardly ever repeat, and those are grey."""
        return once_each(self.encode, frames) if frames.ndim > 4 else self.encode(frames)

    def encode(self, frames: Tensor) -> Tensor:
        background = _as_planes([self.background[None]] * frames.shape[1])
        pieces = frames.split(_STACKS_A_THREAD * torch.get_num_threads()) if frames.is_cpu else [frames]
        with torch.autocast("cpu", torch.bfloat16, enabled=_CPU_HAS_BF16):
            features = self.linear(torch.cat([self._convolve(piece, background) for piece in pieces]))
        return features.float()  # type: ignore[no-any-return]

    def _convolve(self, frames: Tensor, background: Tensor) -> Tensor:
        # Converting and broadcasting in one subtraction would take twice as long as this.
        pixels = _as_planes(frames.unbind(1)).float().sub_(background).div_(_CONTRAST).permute(0, 3, 1, 2)
        return self.convolutions(pixels).permute(0, 2, 3, 1).flatten(1)  # type: ignore[no-any-return]


def _as_planes(frames: Sequence[Tensor]) -> Tensor:
    """Each is [batch, height, width] or [batch, height, width, channels]. -> [batch, height, width, planes]"""
    return torch.stack(tuple(frames), dim=3).flatten(3)


class SparseTable(nn.Module):
    """Only the rows that are used get a gradient, so that an update need not touch the others."""

    def __init__(self, rows: int, width: int) -> None:
        super().__init__()
        self.weight = Parameter(torch.randn(rows, width) * 0.01)

    def forward(self, rows: Array, starts: Array) -> Tensor:
        """[batch, width]: the sum of each sample's rows, which begin at its entry in `starts`."""
        as_tensor = partial(torch.as_tensor, device=self.weight.device)
        if not torch.is_grad_enabled():
            return _sum_of_rows(as_tensor(rows), self.weight.detach(), as_tensor(starts))
        used = np.bincount(rows).nonzero()[0]
        numbers = np.empty(len(self.weight), np.int64)
        numbers[used] = np.arange(len(used))
        table = embedding(as_tensor(used), self.weight, sparse=True)
        return _sum_of_rows(as_tensor(numbers[rows]), table, as_tensor(starts))


def _waves(harmonics: Sequence[int]) -> Tensor:
    """[PHASES, 2 · harmonics]"""
    angles = torch.arange(PHASES)[:, None] * torch.tensor(harmonics) * 2 * torch.pi / PHASES
    return torch.cat([angles.sin(), angles.cos()], dim=1)


class SparseEncoder(Encoder):
    """A feature has a vector for being there, one for having just come, and one for having just gone.

    The phase and the leg join after the sum has been normalised, or its hundreds of rows would drown them. The
    phase also multiplies a projection of that sum, as whether to wait depends on the place and the time together.
    """

    width = _SPARSE_WIDTH + _PRIVILEGED_WIDTH

    def __init__(self) -> None:
        super().__init__()
        self.waves = Buffer(_waves(_HARMONICS), persistent=False)
        self.gates = Buffer(_GATE_GAIN * _waves(_GATE_HARMONICS), persistent=False)
        self.timed = Parameter(torch.zeros(_SPARSE_WIDTH, _PRIVILEGED_WIDTH))
        self.table = SparseTable(2 * FEATURE_COUNT, _SPARSE_WIDTH)
        self.legs = nn.Embedding(LEGS, self.width)
        self.phase = Parameter(torch.randn(2 * len(_HARMONICS), self.width) / _PHASE_GAIN * 0.15)

    def forward(self, frames: Tensor) -> Tensor:
        before, now = frames[..., :FEATURE_BYTES].cpu().numpy().swapaxes(0, 1)
        changed = now ^ before
        bits, starts = bags_of_bits(np.concatenate([now, changed & now, changed & before], axis=1))
        seen = layer_norm(self.table(_ROWS[bits], starts), [_SPARSE_WIDTH])
        phases, legs = frames[:, -1, PHASE:].long().unbind(1)
        seen = torch.cat([seen, seen @ self.timed * self.gates[phases]], dim=1)
        return (seen + self.legs(legs)).addmm(self.waves[phases], self.phase, alpha=_PHASE_GAIN)  # type: ignore[no-any-return]


class VectorEncoder(Encoder, nn.Linear):
    """Fourier features (Tancik et al., 2020) let a small network learn sharp borders, which it is otherwise slow to."""

    def __init__(self, size: int, width: int, octaves: int) -> None:
        super().__init__(size * (1 + 2 * octaves), width)
        self.width = width
        if octaves:  # It begins as it would without them, so a task that has no use for them is not slowed.
            nn.init.uniform_(self.weight[:, :size], -(size**-0.5), size**-0.5)
            nn.init.zeros_(self.weight[:, size:])
        self.frequencies = Buffer(torch.pi * 2 ** torch.arange(octaves), persistent=False)

    def forward(self, frames: Tensor) -> Tensor:
        numbers = frames.flatten(1)
        if len(self.frequencies):
            angles = (numbers[..., None] * self.frequencies).flatten(1)
            numbers = torch.cat([numbers, angles.sin() / 2, angles.cos() / 2], dim=1)
        return super().forward(numbers)
