"""The network that PPO and plain DQN share: one hidden layer, perhaps noisy, then scores and values."""

from statistics import fmean

import torch
from torch import Tensor, nn

from goexplore.agents.encoders import WIDTH, initialise
from goexplore.agents.greedy import Greedy
from goexplore.agents.networks import Design, Network, Spaces
from goexplore.agents.noisy import NoisyLinear


def duel(values: Tensor, advantages: Tensor) -> Tensor:
    """Action values, from a state's value [batch, 1] and advantages [batch, actions] (Wang et al., 2016)."""
    return values + advantages - advantages.mean(dim=1, keepdim=True)


class Plain(Network):
    def __init__(self, spaces: Spaces, design: Design) -> None:
        super().__init__(spaces, design)
        self.hidden = self._layer(self.width, WIDTH, gain=2**0.5)
        self.logits = self._layer(WIDTH, spaces.action_count, gain=0.01)
        has_values = design.learner == "ppo" or design.dueling
        self.value = self._layer(WIDTH, design.value_heads, gain=0.1) if has_values else None

    def forward(self, views: Tensor, last_actions: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.hidden(self.features(views, last_actions)).relu()
        scores = self.logits(hidden)
        if self.value is None:
            return scores, scores.amax(dim=1, keepdim=True)
        values = self.value(hidden)
        return (duel(values, scores) if self.design.learner == "dqn" else scores), values

    def noisy_layers(self) -> dict[str, NoisyLinear]:
        layers = {"hidden": self.hidden, "actions": self.logits, "value": self.value}
        return {name: layer for name, layer in layers.items() if isinstance(layer, NoisyLinear)}

    def redraw(self, generator: torch.Generator) -> None:
        for layer in self.noisy_layers().values():
            layer.redraw(generator)

    def measures(self) -> dict[str, float]:
        found = {
            f"sigma/{name}": float(layer.weight_sigma.detach().abs().mean())
            for name, layer in self.noisy_layers().items()
        }
        return found | {"sigma/all": fmean(found.values())} if found else {}

    def _layer(self, inputs: int, outputs: int, gain: float) -> nn.Linear:
        if self.design.noise != "none":
            return NoisyLinear(inputs, outputs, self.design.noise == "factorised")
        layer = nn.Linear(inputs, outputs)
        initialise(layer, gain)
        return layer


class PlainValues(Plain, Greedy):
    """For DQN without a posterior. Its `logits` layer gives action values, or with `dueling` advantages."""
