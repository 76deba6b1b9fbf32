"""A trained policy, and the description that is saved with its weights."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import safetensors.torch
import torch
from numpy.typing import ArrayLike
from pydantic import BaseModel, Field
from safetensors import SafetensorError
from torch import Tensor

from goexplore.agents.agent import check_fit, make_network
from goexplore.agents.networks import Design, Network, Spaces
from goexplore.agents.settings import AgentSettings
from goexplore.envs.gym import GymSimulator
from goexplore.envs.observations import find_parts
from goexplore.envs.spec import Recipe, action_count
from goexplore.errors import GoExploreError
from goexplore.files import replacing
from goexplore.policies.conditions import Conditions
from goexplore.policies.preprocessing import Array, Preprocessor

FORMAT = 1

_NOTES = "notes"

BEST_FILE, LATEST_FILE = "policy.safetensors", "latest.safetensors"
MOST_ACTIONS = 10_000


def pack_tensors(tensors: dict[str, Tensor], notes: dict[str, Any]) -> bytes:
    """The notes are a tensor too, as safetensors gives its own metadata only for a file on disk."""
    text = json.dumps({"format": FORMAT} | notes).encode()
    whole = tensors | {_NOTES: torch.frombuffer(bytearray(text), dtype=torch.uint8)}
    return safetensors.torch.save({name: each.cpu().contiguous() for name, each in whole.items()})


def load_tensors(saved: bytes, name: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        tensors = safetensors.torch.load(saved)
        notes = json.loads(tensors.pop(_NOTES).numpy().tobytes())
        found = notes.pop("format")
    except (SafetensorError, KeyError, ValueError) as error:
        raise GoExploreError(f"{name} is damaged, or was not made by goexplore.") from error
    if found != FORMAT:
        raise GoExploreError(f"{name} has format {found}, from a newer goexplore. Upgrade to open it.")
    return tensors, notes


Memory = tuple[Array, Array]  # each game's view and last action


class PolicySpec(BaseModel, frozen=True):
    env: str
    senses: Preprocessor
    action_count: int = Field(ge=1, le=MOST_ACTIONS)
    is_continuous: bool = False  # `action_count` is then the dimensions of an action
    design: Design = Design()
    temperature: float = Field(default=1, gt=0)
    target: float | None = None  # the score of the best demonstration
    conditions: Conditions | None = None  # outside Atari

    @classmethod
    def of_game(cls, env: str, settings: AgentSettings, **others: Any) -> Self:
        senses = Preprocessor.of_game(env, settings.obs, settings.knowledge)
        return cls(env=env, senses=senses, action_count=action_count(env), design=Design.of(settings), **others)

    @property
    def spaces(self) -> Spaces:
        senses = self.senses
        return Spaces(senses.obs, senses.stack_shape, self.action_count, self.is_continuous, senses.categories)

    def network(self) -> Network:
        return make_network(self.spaces, self.design)


class Policy:
    """One learnt by PPO samples its actions. One learnt by DQN takes the best."""

    def __init__(self, spec: PolicySpec, network: Network) -> None:
        self.spec, self.network = spec, network
        self.set_random_seed(None)

    @classmethod
    def load(cls, saved: bytes, name: str = BEST_FILE) -> Self:
        weights, notes = load_tensors(saved, name)
        try:
            spec = PolicySpec.model_validate(notes)
            network = spec.network()
            network.load_state_dict(weights)
        except (ValueError, RuntimeError) as error:
            raise GoExploreError(f"{name} is damaged: its weights and description do not fit.") from error
        return cls(spec, network)

    def to_bytes(self) -> bytes:
        return pack_tensors(self.network.state_dict(), self.spec.model_dump())

    def save(self, path: Path) -> None:
        with replacing(path) as draft:
            draft.write_bytes(self.to_bytes())

    def set_random_seed(self, seed: int | None = None) -> None:
        self._rng = np.random.default_rng(seed)

    def predict(
        self,
        observation: Any,
        state: Memory | None = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = False,
    ) -> tuple[Array, Memory]:
        """The action for one raw observation, or for a batch of them, and the `state` to pass next time."""
        senses = self.spec.senses
        glances, is_batch = senses.glances(observation)
        views = np.stack([senses.first_view(frame) for frame in glances])
        last_actions = self.spec.spaces.no_actions(len(glances))
        if state is not None:
            starting = np.broadcast_to(False if episode_start is None else episode_start, len(glances))
            for game in np.flatnonzero(np.logical_not(starting)):
                views[game] = senses.next_view(state[0][game], glances[game])
                last_actions[game] = state[1][game]

        actions = self.act(views, last_actions, deterministic)
        raw = actions.copy()
        if conditions := self.spec.conditions:
            raw = np.array([conditions.controls.to_env(conditions.controls.from_agent(each)) for each in actions])
        return (raw if is_batch else raw[0]), (views, actions)

    @torch.inference_mode()
    def act(self, views: Array, last_actions: Array, deterministic: bool = False) -> Array:
        """Continuous actions are float32 [games, dimensions], from -1 to 1."""
        temperature = 0 if deterministic else self.spec.temperature
        return self.network.act(torch.from_numpy(views), torch.from_numpy(last_actions), temperature, self._rng)


_Settings = TypeVar("_Settings", bound=AgentSettings)


def fit(recipe: Recipe, kind: type[_Settings], values: Mapping[str, Any], role: str) -> tuple[PolicySpec, _Settings]:
    """Refuses an agent that does not fit."""
    if recipe.is_atari:
        settings = kind.parse(values)
        spec = PolicySpec.of_game(recipe.id, settings)
    else:
        simulator = GymSimulator(recipe)
        senses, controls = Preprocessor.of_parts(find_parts(simulator)), simulator.controls
        settings = kind.parse({"obs": senses.obs, **values})
        if settings.obs != senses.obs:
            raise GoExploreError(f"{recipe.id} has {senses.obs} observations, so obs cannot be {settings.obs}.")
        if controls.size > MOST_ACTIONS:
            raise GoExploreError(f"{recipe.id} has {controls.size:,} actions, and an agent takes {MOST_ACTIONS:,}.")
        spec = PolicySpec(
            env=recipe.id,
            senses=senses,
            action_count=controls.size,
            is_continuous=controls.is_continuous,
            design=Design.of(settings),
            conditions=Conditions(recipe=recipe, controls=controls),
        )
    check_fit(settings, spec.spaces, role)
    return spec, settings
