"""The network of both learners: from a view and the last action, to a score for each action."""

from typing import Literal, NamedTuple, Self

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from goexplore.agents.encoders import WIDTH, PixelEncoder, RamEncoder, VectorEncoder, initialise
from goexplore.agents.noisy import NoisyLinear
from goexplore.agents.settings import AgentSettings, Noise


class Spaces(NamedTuple):
    obs: str  # "ram", "pixels" or "vector"
    view_shape: tuple[int, ...]  # [glances, ...]
    action_count: int


class Design(BaseModel, frozen=True):
    """The settings that shape a network."""

    learner: Literal["ppo", "dqn"] = "ppo"
    noise: Noise = "none"
    dueling: bool = False
    value_heads: Literal[1, 2] = 1

    @classmethod
    def of(cls, settings: AgentSettings) -> Self:
        return cls.model_validate(settings, from_attributes=True)


class Network(nn.Module):
    """The last action is an input because, with sticky actions, it may be the one that happens next."""

    def __init__(self, spaces: Spaces, design: Design) -> None:
        super().__init__()
        self.spaces, self.design = spaces, design
        self.encoder = _encoder(spaces)
        self.last_action = nn.Embedding(spaces.action_count, self.encoder.width)
        nn.init.normal_(self.last_action.weight, std=0.1)
        self.norm = nn.LayerNorm(self.encoder.width)
        self.hidden = self._layer(self.encoder.width, WIDTH, gain=2**0.5)
        self.logits = self._layer(WIDTH, spaces.action_count, gain=0.01)
        self.value = self._layer(WIDTH, design.value_heads, gain=0.1)
        self._has_values = design.learner == "ppo" or design.dueling

    @property
    def device(self) -> torch.device:
        return self.hidden.weight.device

    def forward(self, views: Tensor, last_actions: Tensor) -> tuple[Tensor, Tensor]:
        """Scores [batch, actions], which are PPO's logits or DQN's action values, and values [batch, heads]."""
        hidden = self.hidden(self.norm(self.encoder(views) + self.last_action(last_actions)).relu()).relu()
        scores = self.logits(hidden)
        if not self._has_values:
            return scores, scores.amax(dim=1, keepdim=True)
        values = self.value(hidden)
        return (duel(values, scores) if self.design.learner == "dqn" else scores), values

    def noisy_layers(self) -> dict[str, NoisyLinear]:
        layers = {"hidden": self.hidden, "actions": self.logits} | ({"value": self.value} if self._has_values else {})
        return {name: layer for name, layer in layers.items() if isinstance(layer, NoisyLinear)}

    def redraw(self, generator: torch.Generator) -> None:
        for layer in self.noisy_layers().values():
            layer.redraw(generator)

    def _layer(self, inputs: int, outputs: int, gain: float) -> nn.Linear:
        if self.design.noise != "none":
            return NoisyLinear(inputs, outputs, self.design.noise == "factorised")
        layer = nn.Linear(inputs, outputs)
        initialise(layer, gain)
        return layer


def duel(values: Tensor, advantages: Tensor) -> Tensor:
    """Action values, from a state's value [batch, 1] and advantages [batch, actions] (Wang et al., 2016)."""
    return values + advantages - advantages.mean(dim=1, keepdim=True)


def _encoder(spaces: Spaces) -> RamEncoder | PixelEncoder | VectorEncoder:
    if spaces.obs == "pixels":
        return PixelEncoder(spaces.view_shape)
    return (RamEncoder if spaces.obs == "ram" else VectorEncoder)(spaces.view_shape[1])
