"""Layers that several networks use: noisy ones, and stacks of small networks."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

_FACTORISED_SIGMA, _INDEPENDENT_SIGMA = 0.5, 0.017


def signed_root(draws: Tensor) -> Tensor:
    return draws.sign() * draws.abs().sqrt()


class NoisyLinear(nn.Linear):
    """A weight is μ + σ·ε. ε is zero until `redraw`, and is not saved, so a loaded policy plays with its means."""

    weight_noise: Tensor
    bias_noise: Tensor

    def __init__(self, inputs: int, outputs: int, is_factorised: bool) -> None:
        super().__init__(inputs, outputs)
        self._is_factorised = is_factorised
        reach = ((1 if is_factorised else 3) / inputs) ** 0.5
        sigma = _FACTORISED_SIGMA / inputs**0.5 if is_factorised else _INDEPENDENT_SIGMA
        for means in (self.weight, self.bias):
            nn.init.uniform_(means, -reach, reach)
        self.weight_sigma = nn.Parameter(torch.full((outputs, inputs), sigma))
        self.bias_sigma = nn.Parameter(torch.full((outputs,), sigma))
        self.register_buffer("weight_noise", torch.zeros(outputs, inputs), persistent=False)
        self.register_buffer("bias_noise", torch.zeros(outputs), persistent=False)

    def redraw(self, generator: torch.Generator) -> None:
        outputs, inputs = self.weight.shape
        bias = torch.randn(outputs, generator=generator)
        if self._is_factorised:
            bias = signed_root(bias)
            weights = bias.outer(signed_root(torch.randn(inputs, generator=generator)))
        else:
            weights = torch.randn(outputs, inputs, generator=generator)
        self.weight_noise, self.bias_noise = weights.to(self.weight.device), bias.to(self.weight.device)

    def forward(self, inputs: Tensor) -> Tensor:
        weight = self.weight.addcmul(self.weight_sigma, self.weight_noise)
        return linear(inputs, weight, self.bias.addcmul(self.bias_sigma, self.bias_noise))


class Stack(nn.Module):
    def __init__(self, members: int, sizes: Sequence[int]) -> None:
        super().__init__()
        self._members = members
        self.weights = nn.ParameterList(torch.randn(members, *shape) / shape[0] ** 0.5 for shape in pairwise(sizes))
        self.biases = nn.ParameterList(torch.zeros(members, 1, outputs) for outputs in sizes[1:])
        self._layers = [*zip(self.weights, self.biases, strict=True)]  # reading those lists is slow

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


class Memory(nn.Module):
    """A GRU. Gradients flow back through rows that follow one another, and stop at the state given for the first."""

    states: Tensor  # [batch, size], after each row of the last pass

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.gru, self.output = nn.GRU(width, size, batch_first=True), nn.Linear(size, width, bias=False)

    def forward(self, features: Tensor, states: Tensor | None, follows: Tensor | None) -> Tensor:
        """[batch, width] -> [batch, width]"""
        rows = torch.arange(len(features), device=features.device)
        begins = torch.ones_like(rows, dtype=torch.bool) if follows is None else ~follows
        sequences = begins.cumsum(0) - 1
        steps = rows - rows[begins][sequences]
        padded = features.new_zeros(int(sequences[-1]) + 1, int(steps.max()) + 1, features.shape[1])
        outputs, _ = self.gru(
            padded.index_put((sequences, steps), features), None if states is None else states[begins][None]
        )
        self.states = (found := outputs[sequences, steps]).detach()
        return self.output(found)  # type: ignore[no-any-return]
