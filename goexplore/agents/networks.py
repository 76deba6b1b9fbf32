"""What every agent's network does: it scores actions, chooses them, and gives a loss for imitating others."""

from functools import partial
from statistics import fmean
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from goexplore.agents.belief import BeliefFilter
from goexplore.agents.encoders import Encoder, SparseTable
from goexplore.agents.layers import GruMemory, Memory, NoisyLinear, initialise
from goexplore.agents.sections import make_encoder
from goexplore.agents.settings import Design
from goexplore.agents.spaces import GOAL_ROWS, Array, Observation, Spaces, tree_map

_Tree = TypeVar("_Tree")

MASKED_SCORE = -1e35  # finite, as a loss multiplies it by a probability of 0
_MASKS_JUDGED = 2048  # steps
_WRONG_MASKS_AN_EPISODE = 0.02
_GOAL_GAIN = 8  # so that its few rows count, and learn, as much as the encoder's many


def as_tensors(tree: _Tree, device: torch.device | None = None) -> _Tree:
    return tree_map(partial(torch.as_tensor, device=device), tree)


def masked(scores: Tensor, action_mask: Tensor | None) -> Tensor:
    """Logits or action values [batch, ..., actions], in which no action that is masked can be the best or be drawn."""
    if action_mask is None:
        return scores
    return scores.masked_fill(~action_mask.view(len(scores), *[1] * (scores.ndim - 2), -1), MASKED_SCORE)


def one_hot(actions: Tensor, spaces: Spaces) -> Tensor:
    """Discrete actions [batch] -> [batch, action_count]. An action of several parts has a 1 for each."""
    counts = spaces.action_parts or (spaces.action_count,)
    choices = []
    for count in reversed(counts):
        choices.append(nn.functional.one_hot(actions.long() % count, count))
        actions = actions // count
    return torch.cat(choices[::-1], dim=1).float()


class ExplorationNoise(NamedTuple):
    """The randomness of an agent that is exploring."""

    rng: np.random.Generator
    generator: torch.Generator  # for noisy layers
    epsilon: float  # the share of random actions
    draws: list[Tensor]  # each [envs, ...]: what `Network.realise` makes of the episodes' draws


class Choice(NamedTuple):
    actions: Array
    log_probs: Array  # [envs]
    values: Array  # [envs, heads]


class Network(nn.Module):
    """Its torso is the encoder and embeddings of the last action and of any goal, summed and normalised."""

    is_small = False  # Its layers have `hidden_units`, and take a vector as it is, with no torso before them.

    def __init__(self, spaces: Spaces, design: Design) -> None:
        super().__init__()
        self.spaces = spaces
        self.design = design
        self.belief = BeliefFilter() if spaces.is_privileged else None  # Phase 2 trains it apart.
        self.mask_model = MaskModel(spaces) if spaces.predicts_masks else None
        self._has_torso = not (self.is_small and spaces.obs == "vector")
        self.hidden_sizes = [design.hidden_units] * (1 if self._has_torso else 2)
        if not self._has_torso:
            self.width = spaces.stack_shape[1]
            return
        self.encoder = make_encoder(spaces, design.network_width, design.octaves)
        self.width = self.encoder.width
        embedding = partial(nn.Linear, bias=False) if spaces.is_continuous or spaces.action_parts else nn.Embedding
        self.last_action = embedding(spaces.action_count, self.width)
        nn.init.normal_(self.last_action.weight, std=0.1)
        self.norm = nn.LayerNorm(self.width)
        memory = GruMemory if spaces.has_full_gru else Memory
        self.memory = memory(self.width, spaces.memory) if spaces.memory else None
        self.goals = SparseTable(GOAL_ROWS, self.width) if spaces.has_goals else None

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def adapt(self, frames: Tensor) -> None:
        for part in (*self.children(), self.mask_model and self.mask_model.encoder):
            if isinstance(part, Encoder):
                part.adapt(frames)

    def features(self, obs: Observation) -> Tensor:
        """[batch, width]"""
        if not self._has_torso:
            return obs.frames[:, -1]  # type: ignore[no-any-return]
        frames = obs.frames if self.spaces.reads_stack else _latest_only(obs.frames)
        last_action = obs.last_action if self.spaces.reads_last_action else torch.zeros_like(obs.last_action)
        if self.spaces.is_continuous:
            last_action = last_action.clamp(-1, 1)  # as the environment did
        elif self.spaces.action_parts:
            last_action = one_hot(last_action, self.spaces)
        summed = self.encoder(frames) + self.last_action(last_action)
        if self.goals and obs.goal is not None:
            rows = obs.goal[:, 1:].cpu().numpy()
            counts = np.count_nonzero(rows, axis=1)
            summed = summed + _GOAL_GAIN * self.goals(rows[rows > 0], counts.cumsum() - counts)
        features: Tensor = self.norm(summed).relu()
        return features + self.memory(features, obs.state, obs.follows) if self.memory else features

    def remembered(self, obs: Observation, row: int | slice) -> Observation:
        """That row of the last pass, with the state in which the pass left it."""
        return obs._replace(state=self.memory.states[row].numpy()) if self.spaces.memory and self.memory else obs

    def forward(self, obs: Observation) -> tuple[Tensor, Tensor]:
        """Scores [batch, actions], which are logits, action values or a mean action, and values [batch, heads]."""
        raise NotImplementedError

    def act(self, obs: Observation, temperature: float, rng: np.random.Generator) -> Array:
        """As a saved policy does. At a temperature of 0 nothing is left to noise."""
        raise NotImplementedError

    def explore(self, obs: Observation, noise: ExplorationNoise) -> Choice:
        """As the agent does while it is learning."""
        raise NotImplementedError

    def imitate(self, obs: Observation, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Losses [batch] and values. `actions` has each right action's probability, or a continuous action."""
        raise NotImplementedError

    def draw(self, rng: np.random.Generator) -> Any:
        """What is left to chance once an episode."""

    def realise(self, draw: Any) -> list[Tensor]:
        """What exploring needs of a draw, given the weights as they now are."""
        return [] if draw is None else [draw]

    def redraw(self, generator: torch.Generator) -> None:
        """New noise for the passes that follow."""

    def measures(self) -> dict[str, float]:
        return {}

    def _or_at_random(self, actions: Array, obs: Observation, noise: ExplorationNoise) -> Choice:
        """For a learner that replays, and so needs no probabilities or values: ε of these actions become random."""
        count = len(actions)
        is_random = noise.rng.random(count) < noise.epsilon
        actions[is_random] = self.spaces.random_actions(count, noise.rng, obs.action_mask)[is_random]
        zeros = np.zeros(count, np.float32)
        return Choice(actions, zeros, zeros[:, None])


class MaskModel(nn.Module):
    """Which actions the latest frame allows. It shares no layer with the agent, so it suits every learner."""

    def __init__(self, spaces: Spaces) -> None:
        super().__init__()
        self.encoder = make_encoder(spaces)
        width = self.encoder.width
        self.head = nn.Sequential(nn.LayerNorm(width), nn.ReLU(), nn.Linear(width, spaces.action_count))
        # These are for each of the latest steps of training, before it had learnt from that step.
        self.was_wrong: Tensor = nn.Buffer(torch.ones(_MASKS_JUDGED, dtype=torch.bool))
        self.dones: Tensor = nn.Buffer(~self.was_wrong)

    def forward(self, frames: Tensor) -> Tensor:
        """The logits [batch, actions] of being allowed."""
        return self.head(self.encoder(_latest_only(frames)))  # type: ignore[no-any-return]

    @torch.no_grad()
    def masks(self, frames: Tensor) -> Tensor:
        """[batch, actions]. The likeliest action is always allowed."""
        logits: Tensor = self(frames)
        return (logits > 0) | (logits == logits.amax(dim=1, keepdim=True))

    def judge(self, frames: Tensor, action_masks: Tensor, dones: Tensor) -> None:
        is_wrong = (self.masks(frames) != action_masks).any(dim=1)
        self.was_wrong = torch.cat([self.was_wrong, is_wrong])[-_MASKS_JUDGED:]
        self.dones = torch.cat([self.dones, dones])[-_MASKS_JUDGED:]

    @property
    def is_reliable(self) -> bool:
        """Errors are counted by the episode, as one forbidden action can leave a policy stuck until the end."""
        return bool(self.was_wrong.sum() <= _WRONG_MASKS_AN_EPISODE * self.dones.sum())


def _latest_only(frames: Tensor) -> Tensor:
    """Stacks of the same shape, as at the start of an episode."""
    return frames if frames.shape[1] == 1 else frames[:, -1:].expand_as(frames)


class MlpNetwork(Network):
    """What PPO and plain DQN share: one hidden layer, and then a score for each action and any values.

    Those three layers may be noisy.
    """

    def __init__(self, spaces: Spaces, design: Design) -> None:
        super().__init__(spaces, design)
        width = design.network_width
        self.hidden = self._layer(self.width, width, gain=2**0.5)
        self.logits = self._layer(width, spaces.action_count, gain=0.01)
        if design.learner == "ppo":
            self.value = self._layer(width, 2 if design.normalise_bonus else 1, gain=0.1)
        elif design.entry.dueling:
            self.value = self._layer(width, 1, gain=0.1)

    def _noisy_layers(self) -> dict[str, NoisyLinear]:
        return {name: layer for name, layer in self.named_children() if isinstance(layer, NoisyLinear)}

    def redraw(self, generator: torch.Generator) -> None:
        for layer in self._noisy_layers().values():
            layer.redraw(generator)

    def measures(self) -> dict[str, float]:
        found = {
            f"sigma/{name.replace('logits', 'actions')}": layer.weight_sigma.abs().mean().item()
            for name, layer in self._noisy_layers().items()
        }
        return found | {"sigma/all": fmean(found.values())} if found else {}

    def _layer(self, inputs: int, outputs: int, gain: float) -> nn.Linear:
        if self.design.noise != "none":
            return NoisyLinear(inputs, outputs, self.design.noise == "factorised")
        layer = nn.Linear(inputs, outputs)
        initialise(layer, gain)
        return layer
