"""A trained policy, and the description that is saved with its weights."""

from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from pydantic import BaseModel, Field

from archive.upgrade.agents import policy_spec
from goexplore.agents.agent import check_fit, make_network
from goexplore.agents.catalogue import PLANNERS
from goexplore.agents.networks import Network, as_tensors
from goexplore.agents.settings import AgentSettings, Design
from goexplore.agents.spaces import Array, Observation, Spaces, stack, tree_map
from goexplore.envs.checks import Examination, examine
from goexplore.envs.determinism import InexactError, find_opening
from goexplore.envs.games import action_count
from goexplore.envs.masks import ActionMask, find_mask, for_network
from goexplore.envs.observations import Part
from goexplore.envs.spec import EnvSpec
from goexplore.errors import GoExploreError
from goexplore.files import replacing
from goexplore.policies.env import EvalConfig
from goexplore.policies.history import StateCheck, hides_state
from goexplore.policies.preprocessing import Preprocessor
from goexplore.policies.routes import Route, goal_for
from goexplore.policies.success import SuccessRule
from goexplore.policies.tensor_files import damaged, load_tensors, pack_tensors

BEST_FILE, LATEST_FILE = "policy.safetensors", "latest.safetensors"

_MOST_SCORES = 10_000  # that a network gives: one for each action, or for each choice of each part
_MEMORY_SIZE = 128
_OMITTED: Any = object()

_Settings = TypeVar("_Settings", bound=AgentSettings)


class PolicySpec(BaseModel, frozen=True):
    eval_config: EvalConfig
    preprocessor: Preprocessor
    design: Design
    temperature: float = Field(default=1, gt=0)
    is_privileged: bool = False
    route: Route | None = None  # for one that is told each next cell
    predicts_masks: bool = False
    success: SuccessRule = SuccessRule()
    is_trained: bool = True

    @property
    def env(self) -> str:
        return self.eval_config.env_spec.id

    @property
    def spaces(self) -> Spaces:
        seen = self.preprocessor
        controls = self.eval_config.controls
        action_parts = controls.counts if self.eval_config.has_heads else ()
        return Spaces(
            seen.obs,
            seen.stack_shape,
            sum(action_parts) or controls.size,
            controls.is_continuous,
            seen.categories,
            self.eval_config.has_masks,
            seen.grid,
            seen.memory,
            seen.is_sparse,
            self.is_privileged,
            has_goals=bool(self.route),
            reads_last_action=self.needs_state,
            reads_stack=self.needs_state or seen.takes_stacks,
            predicts_masks=self.predicts_masks,
            sections=seen.sections,
            action_parts=action_parts,
            has_full_gru=seen.has_full_gru,
        )

    @property
    def needs_state(self) -> bool:
        return self.preprocessor.has_history or self.route is not None

    def network(self) -> Network:
        return make_network(self.spaces, self.design)

    def with_env_spec(self, env_spec: EnvSpec) -> Self:
        return self.model_copy(update={"eval_config": self.eval_config.model_copy(update={"env_spec": env_spec})})

    def starting_from(self, source: "PolicySpec") -> Self:
        """So that it sees as that policy does, and can take its weights. Refuses one that does not fit."""
        theirs = source.preprocessor
        ours = self.preprocessor
        if theirs.memory != ours.memory:
            raise GoExploreError(f"To start from that policy, set memory={str(bool(theirs.memory)).lower()}.")
        if ours.parts and theirs.parts:
            parts = ours.parts if theirs.has_sections else [part for part in ours.parts if part.kind != "text"]
            if _outline(parts) == _outline(theirs.parts):
                ours = theirs.but(parts=parts)
        ours = ours.but(has_history=source.needs_state or ours.has_history, has_full_gru=theirs.has_full_gru)
        if source.env == self.env:
            ours = ours.but(player=theirs.player, dot=theirs.dot)
        config = self.eval_config
        config = config.model_copy(update={"has_heads": config.has_heads and source.eval_config.has_heads})
        spec = self.model_copy(update={"preprocessor": ours, "eval_config": config, "is_trained": source.is_trained})
        for kind, own in spec._interface.items():
            if own != source._interface[kind]:
                raise GoExploreError(f"Cannot start from a policy for {source.env} that has other {kind}.")
        if source.design.learner != spec.design.learner:
            raise GoExploreError(f"That policy was learnt by {source.design.learner}. Choose the same learner.")
        return spec

    @property
    def _interface(self) -> dict[str, object]:
        """Equal for two that one network can serve. A game's chosen bytes do not count when it is seen as pixels."""
        seen = self.preprocessor
        config = self.eval_config
        chosen = (seen.ram_bytes, seen.ram_gaps) if seen.obs == "ram" else None
        layout = seen.obs, seen.stack_shape, seen.categories, seen.grid, seen.sections
        return {
            "observations": (*layout, chosen, config.env_spec.max_pool),
            "actions": (
                config.controls.size,
                self.spaces.action_parts,
                config.controls.is_continuous,
                config.has_masks,
            ),
        }


def _outline(parts: Sequence[Part]) -> list[object]:
    return [(part.path, part.kind, part.shape, part.categories) for part in parts]


def make_policy_spec(
    env_spec: EnvSpec,
    kind: type[_Settings],
    values: Mapping[str, Any],
    role: str,
    warn: Callable[[str], None] = lambda notice: None,
    found: Examination | None = None,
) -> tuple[PolicySpec, _Settings]:
    """An agent's settings and its policy's description, for one environment. Refuses an agent that does not fit."""
    if env_spec.is_atari:
        settings = kind.parse_for(env_spec, values)
        preprocessor = Preprocessor.of_game(env_spec, settings.obs, settings.knowledge, settings.encoder == "sparse")
        eval_config = EvalConfig.of_game(env_spec, action_count(env_spec.id), _opening(env_spec))
    else:
        found = found or examine(env_spec, warn, returns=False)
        learner = kind.parse_for(env_spec, values).learner
        preprocessor = Preprocessor.of_parts(
            found.parts, needs_vector=learner in PLANNERS or values.get("obs") == "vector"
        )
        is_partial = not kind.FOLLOWS_ROUTES and hides_state(env_spec, preprocessor)
        preprocessor = preprocessor.but(has_history=is_partial)
        memory = is_partial and learner == "ppo" and role != "explorer"
        settings = kind.parse_for(env_spec, {"obs": preprocessor.obs, "memory": memory, **values})
        controls = found.controls
        has_parts = not controls.is_continuous and len(controls.counts) > 1
        has_heads = has_parts and learner == "ppo" and not found.masks_combinations
        eval_config = EvalConfig(env_spec=env_spec, controls=controls, has_masks=found.has_masks, has_heads=has_heads)
    if settings.obs != preprocessor.obs:
        raise GoExploreError(f"{env_spec.id} has {preprocessor.obs} observations, so obs cannot be {settings.obs}.")
    if settings.encoder == "sparse" and not preprocessor.is_sparse:
        raise GoExploreError("encoder=sparse is for the screens of an Atari game, which --obs pixels chooses.")
    has_history = preprocessor.has_history or settings.memory
    spec = PolicySpec(
        eval_config=eval_config,
        preprocessor=preprocessor.but(
            memory=_MEMORY_SIZE * settings.memory, has_history=has_history, has_full_gru=False
        ),
        design=Design(**settings.model_dump()),
        predicts_masks=eval_config.has_masks,
        is_trained=False,
    )
    if (count := spec.spaces.action_count) > _MOST_SCORES:
        raise GoExploreError(
            f"{env_spec.id} has {count:,} actions, and {settings.agent} takes at most {_MOST_SCORES:,}. "
            "PPO counts only the choices in each part of an action, unless a mask is for their combinations."
        )
    check_fit(settings, spec.spaces, role)
    return spec, settings


def _opening(env_spec: EnvSpec) -> int | None:
    try:
        return find_opening(env_spec)[0]
    except InexactError:  # Only `train` can play such a game.
        return None


class Policy:
    """One learnt by PPO samples its actions. One learnt by DQN takes the best."""

    def __init__(self, spec: PolicySpec, network: Network) -> None:
        self.spec = spec
        self.network = network
        self._controls = spec.eval_config.controls
        self._state_check = StateCheck()
        self.set_random_seed()

    @classmethod
    def load(cls, saved: bytes, name: str = BEST_FILE) -> Self:
        weights, notes = load_tensors(saved, name)
        try:
            spec = PolicySpec.model_validate(policy_spec(notes))
            if not 0 < spec.spaces.action_count <= _MOST_SCORES:
                raise damaged(name, "its number of actions is out of range")
            network = spec.network()
            network.load_state_dict(weights)
        except (ValueError, RuntimeError, LookupError, TypeError, AttributeError, OverflowError) as error:
            raise damaged(name, "its weights and description do not fit") from error
        if not all(each.isfinite().all() for each in weights.values()):
            raise damaged(name, "some of its weights are not finite")
        if spec.route and not (spec.route.waypoints and "cells" in spec.route.settings):
            raise damaged(name, "its route has no cells")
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
        state: Observation | None = _OMITTED,
        episode_start: ArrayLike | None = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, Observation]:
        """The action for one raw observation, or for a batch of them, and the `state` to pass next time.

        `action_masks` is the environment's mask, or one for each of a batch. One in the observation is found there.
        A policy that needs its state or a mask refuses to play without.
        """
        given, is_batch = self.spec.preprocessor.unbatch(observation)
        starts = np.broadcast_to(False if episode_start is None else episode_start, len(given))
        is_explicit = state is not _OMITTED
        state = state if is_explicit and self.spec.needs_state else None
        before = [
            None if state is None or is_start else tree_map(itemgetter(env), Observation(*state))
            for env, is_start in enumerate(starts)
        ]
        obs = stack(list(map(self._observe, given, before)))

        masks = self._given_masks(given, action_masks, is_batch)
        if masks is None and self.spec.eval_config.has_masks:
            masks = self._predicted_masks(obs.frames)
        actions = self.act(obs._replace(action_mask=masks), deterministic)

        returned = self.remembered(obs, slice(None))._replace(last_action=actions)
        if state is not None:
            self._state_check.note_return()
        elif self.spec.needs_state and not starts.all():
            self._state_check.note_start(returned, is_explicit)
        raw = [self._controls.to_env(self._controls.from_agent(each)) for each in actions]
        if is_batch:
            return _batched(raw), returned
        return (raw[0] if self._controls.members else np.array(raw)[0]), returned

    @torch.inference_mode()
    def act(self, obs: Observation, deterministic: bool = False, *, is_told: bool = False, rng: Any = None) -> Array:
        """For a batch. Continuous actions are float32 [envs, dimensions], from -1 to 1.

        It `is_told` if the frames come from training, and so hold what it would otherwise estimate.
        """
        if self.network.belief and not is_told:
            obs, self._beliefs = self.network.belief.fill(obs)
        return self.network.act(as_tensors(obs), 0 if deterministic else self.spec.temperature, rng or self._rng)

    def remembered(self, obs: Observation, row: int | slice) -> Observation:
        """That row of the last batch, with the state in which `act` left it."""
        return obs._replace(state=self._beliefs[row]) if self.network.belief else self.network.remembered(obs, row)

    def _observe(self, raw: Any, previous: Observation | None) -> Observation:
        """What the network is given for one raw observation. An episode's first has none before it."""
        spec = self.spec
        seen = spec.preprocessor
        obs = seen.observe(seen.frame(raw), previous.last_action if previous else self._controls.noop, previous)
        if seen.takes_stacks:
            obs = obs._replace(frames=seen.stack_in(raw))
        if spec.route:
            goal = goal_for(spec.route, spec.eval_config.env_spec, seen.obs, raw, previous and previous.goal)
            obs = obs._replace(goal=goal)
        if self.network.belief and obs.state is None:
            obs = obs._replace(state=self.network.belief.first(obs.frames[-1:])[0])
        return obs

    def _given_masks(self, observations: Sequence[Any], given: Any, is_batch: bool) -> Array | None:
        controls = self._controls
        if given is None:
            raw = [find_mask(each, None, None) for each in observations]
            if not self.spec.eval_config.has_masks or raw[0] is None:
                return None
        elif is_batch:  # A vector environment gives a tuple of masks as a tuple of batches.
            raw = list(zip(*given, strict=True) if isinstance(given, tuple) and np.ndim(given[0]) > 1 else given)
        else:
            raw = [given]
        masks = [None if controls.is_continuous else ActionMask.read(each, controls) for each in raw]
        if len(masks) != len(observations) or None in masks:
            raise GoExploreError(
                f"action_masks must have a value for each of {controls.size:,} discrete actions, for each observation."
            )
        return np.array([for_network(mask, controls, self.spec.eval_config.has_heads) for mask in masks])

    def _predicted_masks(self, frames: Array) -> Array:
        model = self.network.mask_model
        if not (model and model.is_reliable):
            raise GoExploreError(
                "This policy was trained with action masks, and has not learnt to tell them from an observation. "
                "Pass each one as `predict(..., action_masks=mask)`, or put it in the observation as `action_mask`."
            )
        return model.masks(torch.from_numpy(frames)).numpy()


def _batched(actions: Sequence[Any]) -> Any:
    """As a vector environment takes them."""
    if isinstance(actions[0], dict):
        return {key: _batched([each[key] for each in actions]) for key in actions[0]}
    return tuple(map(_batched, zip(*actions, strict=True))) if isinstance(actions[0], tuple) else np.array(actions)
