"""A trained policy, and the description that is saved with its weights."""

import json
from collections.abc import Mapping
from operator import itemgetter
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import safetensors.torch
import torch
from numpy.typing import ArrayLike
from pydantic import BaseModel, ConfigDict, Field
from safetensors import SafetensorError
from torch import Tensor

from goexplore.agents.agent import check_fit, make_network
from goexplore.agents.networks import Design, Network, as_tensors
from goexplore.agents.settings import AgentSettings
from goexplore.agents.spaces import Array, Observation, Spaces, stack, tree_map
from goexplore.envs.controls import Controls
from goexplore.envs.observations import find_parts
from goexplore.envs.simulator import make_simulator
from goexplore.envs.spec import Recipe, action_count
from goexplore.errors import GoExploreError
from goexplore.files import replacing
from goexplore.policies.env import Conditions
from goexplore.policies.preprocessing import Preprocessor
from goexplore.settings import stored_as

FORMAT = 1

_NOTES = "notes"

BEST_FILE, LATEST_FILE = "policy.safetensors", "latest.safetensors"
MOST_ACTIONS = 10_000

_Settings = TypeVar("_Settings", bound=AgentSettings)


def pack_tensors(tensors: dict[str, Tensor], notes: dict[str, Any]) -> bytes:
    """The format of policies and checkpoints, whose loading runs no code.

    The notes are a tensor too, as safetensors gives its own metadata only for a file on disk.
    """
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


class PolicySpec(BaseModel):
    model_config = stored_as(preprocessor="senses", gym_conditions="conditions") | ConfigDict(frozen=True)

    env: str
    preprocessor: Preprocessor
    action_count: int = Field(ge=1, le=MOST_ACTIONS)
    is_continuous: bool = False  # `action_count` is then the dimensions of an action
    design: Design = Design()
    temperature: float = Field(default=1, gt=0)
    target: float | None = None  # the score of the best demonstration
    gym_conditions: Conditions | None = None  # Atari's are always the same

    @property
    def conditions(self) -> Conditions:
        return self.gym_conditions or Conditions.of_game(self.env, self.action_count, self.target)

    @property
    def spaces(self) -> Spaces:
        seen = self.preprocessor
        return Spaces(seen.obs, seen.stack_shape, self.action_count, self.is_continuous, seen.categories)

    def network(self) -> Network:
        return make_network(self.spaces, self.design)


class Policy:
    """One learnt by PPO samples its actions. One learnt by DQN takes the best."""

    def __init__(self, spec: PolicySpec, network: Network) -> None:
        self.spec, self.network, self._controls = spec, network, spec.conditions.controls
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

    def save(self, *paths: Path) -> None:
        saved = self.to_bytes()
        for path in paths:
            with replacing(path) as draft:
                draft.write_bytes(saved)

    def set_random_seed(self, seed: int | None = None) -> None:
        self._rng = np.random.default_rng(seed)

    def predict(
        self,
        observation: Any,
        state: Observation | None = None,
        episode_start: ArrayLike | None = None,
        deterministic: bool = False,
    ) -> tuple[Array, Observation]:
        """The action for one raw observation, or for a batch of them, and the `state` to pass next time."""
        preprocessor, controls = self.spec.preprocessor, self._controls
        frames, is_batch = preprocessor.frames(observation)
        starts = np.broadcast_to(False if episode_start is None else episode_start, len(frames))
        singles = []
        for env, frame in enumerate(frames):
            previous = None if state is None or starts[env] else tree_map(itemgetter(env), Observation(*state))
            singles.append(preprocessor.observe(frame, previous.last_action if previous else controls.noop, previous))
        obs = stack(singles)
        actions = self.act(obs, deterministic)
        raw = np.array([controls.to_env(controls.from_agent(each)) for each in actions])
        return (raw if is_batch else raw[0]), obs._replace(last_action=actions)

    @torch.inference_mode()
    def act(self, obs: Observation, deterministic: bool = False) -> Array:
        """For a batch. Continuous actions are float32 [envs, dimensions], from -1 to 1."""
        return self.network.act(as_tensors(obs), 0 if deterministic else self.spec.temperature, self._rng)


def fit(recipe: Recipe, kind: type[_Settings], values: Mapping[str, Any], role: str) -> tuple[PolicySpec, _Settings]:
    """An agent's settings and its policy's description, for one environment. Refuses an agent that does not fit."""
    if recipe.is_atari:
        settings, controls, conditions = kind.parse(values), Controls.of_count(action_count(recipe.id)), None
        preprocessor = Preprocessor.of_game(recipe, settings.obs, settings.knowledge)
    else:
        simulator = make_simulator(recipe)
        preprocessor, controls = Preprocessor.of_parts(find_parts(simulator)), simulator.controls
        settings = kind.parse({"obs": preprocessor.obs, **values}, is_atari=False)
        conditions = Conditions(recipe=recipe, controls=controls)
    if settings.obs != preprocessor.obs:
        raise GoExploreError(f"{recipe.id} has {preprocessor.obs} observations, so obs cannot be {settings.obs}.")
    if controls.size > MOST_ACTIONS:
        raise GoExploreError(f"{recipe.id} has {controls.size:,} actions, and an agent takes {MOST_ACTIONS:,}.")
    spec = PolicySpec(
        env=recipe.id,
        preprocessor=preprocessor,
        action_count=controls.size,
        is_continuous=controls.is_continuous,
        design=Design.of(settings),
        gym_conditions=conditions,
    )
    check_fit(settings, spec.spaces, role)
    return spec, settings
