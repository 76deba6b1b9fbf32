"""A network's first layers, for each kind of observation."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, embedding_bag, layer_norm

from goexplore.agents.spaces import Array, Grid
from goexplore.agents.sparse import FEATURE_BYTES, HASH_BITS, LEGS, PHASE, PHASES, set_bits

WIDTH = 256

# A byte is looked up by four of its bits at a time, from these shifts. With a few chosen bytes, a middle range lets
# neighbouring positions share what they learn. All 128 get by on their halves and half the width, to stay quick.
_FEW_BYTES = 32
_OVERLAPPING, _HALVES = (0, 2, 4), (0, 4)
_ROWS_A_RANGE = 16

_SYMBOL_WIDTH, _GRID_FILTERS = 16, 32

_SPARSE_WIDTH, _PRIVILEGED_WIDTH = 64, 32
# A sparse feature's rows for being there, for coming and for going. The last two are rare, so they share one half.
_FEATURES = np.arange(2**HASH_BITS)
_ROWS = np.concatenate([_FEATURES, len(_FEATURES) + _FEATURES, len(_FEATURES) + _FEATURES[::-1]])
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
        context.rows, context.table_size, context.starts = rows.numpy(), len(table), starts.numpy()
        return embedding_bag(rows, table.detach(), starts, mode="sum")

    @staticmethod
    def backward(context: Any, gradients: Tensor) -> tuple[None, Tensor, None]:
        rows, starts = context.rows, context.starts
        users = np.arange(len(starts)).repeat(np.diff(starts, append=len(rows)))
        by_row = torch.from_numpy(users[rows.astype(np.uint16).argsort(kind="stable")])  # a radix sort
        counts = torch.from_numpy(np.bincount(rows, minlength=context.table_size))
        return None, embedding_bag(by_row, gradients.contiguous(), counts.cumsum(0) - counts, mode="sum"), None


def _sum_of_rows(rows: Tensor, table: Tensor, starts: Tensor | None = None) -> Tensor:
    """[batch, rows] -> [batch, width]. If their numbers differ, `rows` is flat and `starts` [batch] divides it."""
    if starts is None:
        rows, starts = rows.flatten(), torch.arange(0, rows.numel(), rows.shape[1], device=rows.device)
    if rows.is_mps:  # MPS lacks `embedding_bag` before torch 2.10.
        return _sum_by_indexing(rows, table, starts)
    is_slow = rows.is_cpu and table.requires_grad and torch.is_grad_enabled()
    add_up: Callable[..., Tensor] = _SumOfRows.apply if is_slow else partial(embedding_bag, mode="sum")
    return add_up(rows, table, starts)


def _sum_by_indexing(rows: Tensor, table: Tensor, starts: Tensor) -> Tensor:
    samples = torch.searchsorted(starts, torch.arange(len(rows), device=rows.device), right=True) - 1
    return table.new_zeros(len(starts), table.shape[1]).index_add(0, samples, table[rows])


class RamEncoder(nn.Module):
    """A byte is a name more often than an amount, so each of its values gets a vector of its own.

    So does whether it has just risen or fallen, which tells the way that things are moving.
    """

    shifts: Tensor
    offsets: Tensor
    usual: Tensor
    _kept: tuple[tuple[int, int], Tensor] | None = None

    def __init__(self, byte_count: int) -> None:
        super().__init__()
        shifts, self.width = (_OVERLAPPING, WIDTH) if byte_count <= _FEW_BYTES else (_HALVES, WIDTH // 2)
        sizes = torch.tensor([_ROWS_A_RANGE] * len(shifts) + [3]).repeat(byte_count)
        self.register_buffer("shifts", torch.tensor(shifts), persistent=False)
        self.register_buffer("offsets", sizes.cumsum(0) - sizes, persistent=False)
        self.register_buffer("usual", torch.zeros(int(sizes.sum())))
        self.table = nn.Parameter(torch.randn(int(sizes.sum()), self.width) * 0.5 * len(sizes) ** -0.5)

    def adapt(self, frames: Tensor) -> None:
        """Take the usual input away from every input. Otherwise the rows of bytes that seldom change all get the
        same gradient, and together move the sum many times as far as the learning rate means to."""
        rows = self._rows(torch.stack([frames[:-1], frames[1:]], dim=1))
        self.usual.copy_(rows.flatten().bincount(minlength=len(self.usual)) / len(rows))

    def forward(self, frames: Tensor) -> Tensor:
        """[batch, 2, bytes] -> [batch, width]"""
        table = self.table if torch.is_grad_enabled() else self.table.detach()
        return _sum_of_rows(self._rows(frames), table) - self._usual_sum(table)

    def _usual_sum(self, table: Tensor) -> Tensor:
        """It reads the whole table, which for an actor's few observations would be most of the work."""
        if not torch.is_inference_mode_enabled() or table.is_inference():
            self._kept = None
            return self.usual @ table
        versions = self.table._version, self.usual._version  # which loading other weights changes
        if self._kept is None or self._kept[0] != versions:
            self._kept = versions, self.usual @ table
        return self._kept[1]

    def _rows(self, frames: Tensor) -> Tensor:
        before, now = frames.long()[..., None].unbind(1)
        ranges = (now >> self.shifts) & (_ROWS_A_RANGE - 1)
        return torch.cat([ranges, (now - before).sign() + 1], dim=2).flatten(1) + self.offsets


class GridEncoder(nn.Module):
    """A symbol means the same on every square, so all squares share its vector and a convolution over those.

    Each filter's largest value says that something is in view, wherever it is. Other bytes are read as RAM is.
    """

    width = WIDTH // 2
    offsets: Tensor
    others: Tensor

    def __init__(self, grid: Grid, byte_count: int) -> None:
        super().__init__()
        self._grid, self._bytes = grid, slice(grid.first, grid.first + grid.height * grid.width * grid.channels)
        others = [*range(self._bytes.start), *range(self._bytes.stop, byte_count)]
        self.register_buffer("offsets", 256 * torch.arange(grid.channels), persistent=False)
        self.register_buffer("others", torch.tensor(others, dtype=torch.long), persistent=False)
        self.symbols = nn.Parameter(torch.randn(256 * grid.channels, _SYMBOL_WIDTH) * grid.channels**-0.5)
        self.convolution = nn.Conv2d(_SYMBOL_WIDTH, _GRID_FILTERS, 2)
        self.linear = nn.Linear(_GRID_FILTERS * (grid.height - 1) * (grid.width - 1), self.width)
        self.anywhere = nn.Linear(_GRID_FILTERS, self.width, bias=False)
        self.table = nn.Parameter(torch.randn(32 * len(others), self.width) * 0.1)
        initialise(self.convolution, gain=2**0.5)
        initialise(self.linear, gain=1)

    def adapt(self, frames: Tensor) -> None:
        """Symbols are taken as they come."""

    def forward(self, frames: Tensor) -> Tensor:
        """[batch, 2, bytes] -> [batch, width]"""
        now, (_, height, width, channels) = frames[:, -1].long(), self._grid
        squares = _sum_of_rows(now[:, self._bytes].reshape(-1, channels) + self.offsets, self.symbols)
        filtered = self.convolution(squares.view(-1, height, width, _SYMBOL_WIDTH).permute(0, 3, 1, 2)).relu()
        filtered = filtered.permute(0, 2, 3, 1).flatten(1, 2)  # [batch, squares, filters]
        features: Tensor = self.linear(filtered.flatten(1)) + self.anywhere(filtered.amax(dim=1))
        if not len(self.others):
            return features
        halves = torch.stack([now[:, self.others] % 16, now[:, self.others] // 16], dim=2).flatten(1)
        return features + _sum_of_rows(halves + 16 * torch.arange(halves.shape[1], device=now.device), self.table)


class PixelEncoder(nn.Module):
    width = WIDTH
    background: Tensor

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__()
        self.register_buffer("background", torch.zeros(shape[1:]))
        self.convolutions = nn.Sequential(nn.Conv2d(shape[0], 16, 8, 4), nn.ReLU(), nn.Conv2d(16, 32, 4, 2), nn.ReLU())
        self.linear = nn.Linear(self.convolutions(torch.zeros(shape)).numel(), self.width)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                initialise(layer, gain=2**0.5)

    def adapt(self, frames: Tensor) -> None:
        """Take the usual screen away from every input, so that what moves stands out."""
        self.background.copy_(frames.median(dim=0).values)

    def forward(self, frames: Tensor) -> Tensor:
        """[batch, stacked screens, height, width] -> [batch, width]"""
        background = torch.stack([self.background] * frames.shape[1], dim=-1)
        pieces = frames.split(_STACKS_A_THREAD * torch.get_num_threads()) if frames.is_cpu else [frames]
        with torch.autocast("cpu", torch.bfloat16, enabled=_CPU_HAS_BF16):
            features = self.linear(torch.cat([self._convolve(piece, background) for piece in pieces]))
        return features.float()  # type: ignore[no-any-return]

    def _convolve(self, frames: Tensor, background: Tensor) -> Tensor:
        # Channels go last. Converting and broadcasting in one subtraction would take twice as long as this.
        pixels = torch.stack(frames.unbind(1), dim=-1).float().sub_(background).div_(_CONTRAST).permute(0, 3, 1, 2)
        return self.convolutions(pixels).permute(0, 2, 3, 1).flatten(1)  # type: ignore[no-any-return]


class SparseTable(nn.Module):
    """Only the rows that are used get a gradient, so that an update need not touch the others."""

    def __init__(self, rows: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(rows, width) * 0.01)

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


class SparseEncoder(nn.Module):
    """A feature has a vector for being there, one for having just come, and one for having just gone.

    The phase and the leg join after the sum has been normalised, or its hundreds of rows would drown them. The
    phase also multiplies a projection of that sum, as whether to wait depends on the place and the time together.
    """

    width = _SPARSE_WIDTH + _PRIVILEGED_WIDTH
    waves: Tensor
    gates: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("waves", _waves(_HARMONICS), persistent=False)
        self.register_buffer("gates", _GATE_GAIN * _waves(_GATE_HARMONICS), persistent=False)
        self.timed = nn.Parameter(torch.zeros(_SPARSE_WIDTH, _PRIVILEGED_WIDTH))
        self.table, self.legs = SparseTable(2 * 2**HASH_BITS, _SPARSE_WIDTH), nn.Embedding(LEGS, self.width)
        self.phase = nn.Parameter(torch.randn(2 * len(_HARMONICS), self.width) / _PHASE_GAIN * 0.15)

    def adapt(self, frames: Tensor) -> None:
        """Features are taken as they come."""

    def forward(self, frames: Tensor) -> Tensor:
        """[batch, 2, FRAME_BYTES] -> [batch, width]"""
        before, now = frames[..., :FEATURE_BYTES].cpu().numpy().swapaxes(0, 1)
        kinds = np.empty((len(now), 3, FEATURE_BYTES), np.uint8)
        kinds[:, 0], changed = now, now ^ before
        np.bitwise_and(changed, now, out=kinds[:, 1])
        np.bitwise_and(changed, before, out=kinds[:, 2])
        bits, size = set_bits(kinds), 3 * 2**HASH_BITS
        starts = bits.searchsorted(size * np.arange(len(now)))
        sums = self.table(_ROWS[bits - (size * np.arange(len(now))).repeat(np.diff(starts, append=len(bits)))], starts)
        phases, legs = frames[:, -1, PHASE:].long().unbind(1)
        seen = layer_norm(sums, [_SPARSE_WIDTH])
        seen = torch.cat([seen, seen @ self.timed * self.gates[phases]], dim=1)
        return (seen + self.legs(legs)).addmm(self.waves[phases], self.phase, alpha=_PHASE_GAIN)  # type: ignore[no-any-return]


class VectorEncoder(nn.Linear):
    """Fourier features (Tancik et al., 2020) let a small network learn sharp borders, which it is otherwise slow to."""

    width = WIDTH
    frequencies: Tensor

    def __init__(self, size: int, octaves: int) -> None:
        super().__init__(size * (1 + 2 * octaves), self.width)
        self.register_buffer("frequencies", torch.pi * 2 ** torch.arange(octaves), persistent=False)

    def adapt(self, frames: Tensor) -> None:
        """A vector is taken as it comes."""

    def forward(self, frames: Tensor) -> Tensor:
        """[batch, 1, size] -> [batch, width]"""
        numbers = frames.flatten(1)
        if len(self.frequencies):
            angles = (numbers[..., None] * self.frequencies).flatten(1)
            numbers = torch.cat([numbers, angles.sin() / 2, angles.cos() / 2], dim=1)
        return super().forward(numbers)


def initialise(layer: nn.Linear | nn.Conv2d, gain: float) -> None:
    assert layer.bias is not None
    nn.init.orthogonal_(layer.weight, gain)
    nn.init.zeros_(layer.bias)
