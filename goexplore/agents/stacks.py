"""Small networks of one shape, run side by side as one batched operation."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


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
