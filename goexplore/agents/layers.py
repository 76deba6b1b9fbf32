"""Layers that several networks use: noisy ones, stacks of small networks, and memories."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import Buffer, Parameter
from torch.nn.functional import linear, pad

_FACTORISED_SIGMA, _INDEPENDENT_SIGMA = 0.5, 0.017
_LONGEST_MEMORY = 100  # steps. At first, a memory's units keep things for between 2 and so many.


def initialise(module: nn.Module, gain: float = 2**0.5) -> None:
    """Give each of its layers orthogonal weights and a bias of 0. The default gain suits a ReLU."""
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d) and layer.bias is not None:
            nn.init.orthogonal_(layer.weight, gain)
            nn.init.zeros_(layer.bias)


def signed_root(draws: Tensor) -> Tensor:
    return draws.sign() * draws.abs().sqrt()


class NoisyLinear(nn.Linear):
    """A weight is μ + σ·ε. ε is zero until `redraw`, and is not saved, so a loaded policy plays with its means."""

    def __init__(self, inputs: int, outputs: int, is_factorised: bool) -> None:
        super().__init__(inputs, outputs)
        self._is_factorised = is_factorised
        reach = ((1 if is_factorised else 3) / inputs) ** 0.5
        nn.init.uniform_(self.weight, -reach, reach)
        nn.init.uniform_(self.bias, -reach, reach)
        sigma = _FACTORISED_SIGMA / inputs**0.5 if is_factorised else _INDEPENDENT_SIGMA
        self.weight_sigma = Parameter(torch.full_like(self.weight, sigma))
        self.bias_sigma = Parameter(torch.full_like(self.bias, sigma))
        self.weight_noise: Tensor = Buffer(torch.zeros(outputs, inputs), persistent=False)
        self.bias_noise: Tensor = Buffer(torch.zeros(outputs), persistent=False)

    def redraw(self, generator: torch.Generator) -> None:
        outputs, inputs = self.weight.shape
        bias = torch.randn(outputs, generator=generator)
        if self._is_factorised:
            bias = signed_root(bias)
            weights = bias.outer(signed_root(torch.randn(inputs, generator=generator)))
        else:
            weights = torch.randn(outputs, inputs, generator=generator)
        self.weight_noise = weights.to(self.weight)
        self.bias_noise = bias.to(self.weight)

    def forward(self, inputs: Tensor) -> Tensor:
        weight = self.weight.addcmul(self.weight_sigma, self.weight_noise)
        return linear(inputs, weight, self.bias.addcmul(self.bias_sigma, self.bias_noise))


class Stack(nn.Module):
    """Several small networks of the same shape, which one pass runs side by side."""

    def __init__(self, members: int, sizes: Sequence[int]) -> None:
        super().__init__()
        self._members = members
        self.weights = nn.ParameterList(torch.randn(members, *shape) / shape[0] ** 0.5 for shape in pairwise(sizes))
        self.biases = nn.ParameterList(torch.zeros(members, 1, outputs) for outputs in sizes[1:])
        self._layers = [*zip(self.weights, self.biases, strict=True)]  # Reading those lists is slow.

    def forward(self, inputs: Tensor, is_frozen: bool = False) -> Tensor:
        """[batch, inputs] -> [batch, members, outputs]. Frozen, it passes gradients on and takes none."""
        layers = self._layers
        if is_frozen:
            layers = [(weight.detach(), bias.detach()) for weight, bias in layers]
        return through(layers, inputs.expand(self._members, -1, -1)).transpose(0, 1)


def through(layers: Sequence[tuple[Tensor, Tensor]], inputs: Tensor) -> Tensor:
    """[members, batch, inputs], through weights [members, inputs, outputs] and biases [members, 1, outputs]."""
    for number, (weight, bias) in enumerate(layers):
        inputs = bias.baddbmm(inputs.relu() if number else inputs, weight)
    return inputs


def linear_scan(kept: Tensor, added: Tensor) -> Tensor:
    """h[t] = kept[t] · h[t - 1] + added[t], down the rows and from 0. Each pass doubles how far back it reaches."""
    reach = 1
    while reach < len(added):
        added = torch.cat([added[:reach], added[reach:].addcmul(kept[reach:], added[:-reach])])
        kept = torch.cat([kept[:reach], kept[reach:] * kept[:-reach]])
        reach *= 2
    return added


class _Recurrence(torch.autograd.Function):
    """`linear_scan`, whose gradient is the same scan backwards. That is several times as quick as tracing it."""

    @staticmethod
    def forward(context: Any, kept: Tensor, added: Tensor) -> Tensor:
        states = linear_scan(kept, added)
        context.save_for_backward(kept, states)
        return states

    @staticmethod
    def backward(context: Any, gradients: Tensor) -> tuple[Tensor, Tensor]:
        kept, states = context.saved_tensors
        by_added = linear_scan(kept.roll(-1, 0).flip(0), gradients.flip(0)).flip(0)
        return by_added * pad(states[:-1], (0, 0, 1, 0)), by_added


class Memory(nn.Module):
    """A minimal GRU (Feng et al., 2024). Its gates do not read its state, so all steps are computed at once.

    Gradients flow back through rows that follow one another, and stop at the state given for the first.
    """

    states: Tensor  # [batch, size], after each row of the last pass

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.input = nn.Linear(width, 2 * size)
        self.input.bias.data[:size] = torch.linspace(0, math.log(_LONGEST_MEMORY), size)
        self.output = nn.Linear(size, width, bias=False)
        nn.init.zeros_(self.output.weight)  # A task that has no use for a memory then begins as it would without.

    def forward(self, features: Tensor, states: Tensor | None, follows: Tensor | None) -> Tensor:
        """[batch, width] -> [batch, width]"""
        gates, candidates = self.input(features).chunk(2, dim=1)
        kept = gates.sigmoid()
        new_states = (1 - kept) * candidates
        if states is not None:
            new_states = new_states + kept * (states if follows is None else states * ~follows[:, None])
        if follows is not None:
            new_states = _Recurrence.apply(kept * follows[:, None], new_states)  # type: ignore[no-untyped-call]
        self.states = new_states.detach()
        return self.output(new_states)  # type: ignore[no-any-return]


class GruMemory(nn.Module):
    """The same with a full GRU, as the policies of release 2 have it."""

    states: Tensor

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.gru = nn.GRU(width, size, batch_first=True)
        self.output = nn.Linear(size, width, bias=False)

    def forward(self, features: Tensor, states: Tensor | None, follows: Tensor | None) -> Tensor:
        """[batch, width] -> [batch, width]"""
        rows = torch.arange(len(features), device=features.device)
        begins = torch.ones_like(rows, dtype=torch.bool) if follows is None else ~follows
        sequences = begins.cumsum(0) - 1
        steps = rows - rows[begins][sequences]
        padded = features.new_zeros(int(sequences[-1]) + 1, int(steps.max()) + 1, features.shape[1])
        padded[sequences, steps] = features
        outputs, _ = self.gru(padded, None if states is None else states[begins][None])
        new_states = outputs[sequences, steps]
        self.states = new_states.detach()
        return self.output(new_states)  # type: ignore[no-any-return]
