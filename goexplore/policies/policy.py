"""A trained policy, and the description that is saved with its weights."""

import json
import zlib
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import safetensors.torch
import torch
from numpy.typing import ArrayLike
from pydantic import BaseModel, Field, computed_field, model_validator
from safetensors import SafetensorError, safe_open
from torch import Tensor

from archive import upgrade, upgrade_agents
from goexplore.agents.agent import check_fit, make_network
from goexplore.agents.networks import Design, Network, as_tensors
from goexplore.agents.settings import AgentSettings
from goexplore.agents.spaces import Array, Observation, Spaces, stack, tree_map
from goexplore.envs.checks import Examination, examine
from goexplore.envs.determinism import InexactError, find_opening
from goexplore.envs.games import action_count
from goexplore.envs.masks import ActionMask, find_mask, for_network
from goexplore.envs.spec import EnvSpec
from goexplore.errors import GoExploreError
from goexplore.files import replacing
from goexplore.policies.env import EvalConfig
from goexplore.policies.history import StateCheck, needs_history
from goexplore.policies.preprocessing import Preprocessor
from goexplore.policies.routes import Route, goal_for
from goexplore.policies.success import SuccessRule

FORMAT = 2

_NOTES = "notes"
_LARGEST_FILE = 2 * 10**9  # bytes
_UNREADABLE = "it is not a whole file that goexplore made"

BEST_FILE, LATEST_FILE = "policy.safetensors", "latest.safetensors"
MOST_ACTIONS = 10_000
_MEMORY_SIZE = 128
_OMITTED: Any = object()

_Settings = TypeVar("_Settings", bound=AgentSettings)


def pack_tensors(tensors: dict[str, Tensor], notes: dict[str, Any]) -> bytes:
    """The format of policies and checkpoints, whose loading runs no code.

    The notes are a tensor too, as safetensors gives its own metadata only for a file on disk.
    """
    tensors = {name: each.cpu().contiguous() for name, each in tensors.items()}
    text = json.dumps({"format": FORMAT, "checksum": _checksum(tensors, notes)} | notes).encode()
    return safetensors.torch.save(tensors | {_NOTES: torch.frombuffer(bytearray(text), dtype=torch.uint8)})


def load_tensors(saved: bytes, name: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        tensors = safetensors.torch.load(saved)
        notes = json.loads(tensors.pop(_NOTES).numpy().tobytes())
        found = notes.pop("format")
        if found > FORMAT:
            raise GoExploreError(f"{name} has format {found}, from a newer goexplore. Upgrade to open it.")
        if "checksum" in notes:
            is_whole = notes.pop("checksum") == _checksum(tensors, notes)
        else:  # Releases 1 and 2 wrote no checksum, but damage to many numbers leaves some of them NaN.
            is_whole = not any(each.isnan().any() for each in tensors.values())
    except (SafetensorError, LookupError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise _damaged(name, _UNREADABLE) from error
    if not is_whole:
        raise _damaged(name, "it has changed since it was saved")
    return tensors, notes


def read_policy_file(path: Path) -> bytes:
    """For `Policy.load`. A file that is too large, or of another kind, is refused without being read whole."""
    try:
        with path.open("rb") as file:
            if path.stat().st_size > _LARGEST_FILE:
                raise GoExploreError(f"{path} is larger than the limit of {_LARGEST_FILE // 10**9} GB for a policy.")
            with safe_open(path, "pt") as header:
                header.get_slice(_NOTES)
            return file.read()
    except OSError as error:
        raise GoExploreError(f"Cannot read {path}: {error.strerror}.") from None
    except SafetensorError as error:
        raise _damaged(str(path), _UNREADABLE) from error


def _checksum(tensors: dict[str, Tensor], notes: dict[str, Any]) -> int:
    names = sorted(tensors)
    checksum = zlib.crc32(json.dumps([names, notes]).encode())
    for name in names:
        if tensors[name].numel():
            checksum = zlib.crc32(tensors[name].detach().flatten().view(torch.uint8).numpy().data, checksum)
    return checksum


def _damaged(name: str, sign: str) -> GoExploreError:
    return GoExploreError(f"{name} is damaged: {sign}. Restore it from a copy.")


class PolicySpec(BaseModel, frozen=True):
    eval_config: EvalConfig
    preprocessor: Preprocessor
    design: Design = Design()
    temperature: float = Field(default=1, gt=0)
    target: float | None = None  # the score of the best demonstration
    is_privileged: bool = False
    route: Route | None = None  # for one that is told each next cell
    predicts_masks: bool = False
    success: SuccessRule = SuccessRule()
    is_trained: bool = True

    # TRANSITIONAL
    @model_validator(mode="before")
    @classmethod
    def _of_renamed(cls, stored: Any) -> Any:
        if "eval_config" in stored:
            return stored
        conditions = stored.get("gym_eval_config")
        conditions = conditions and conditions | {"recipe": conditions["env_spec"]}
        return upgrade_agents.policy_spec(stored | {"senses": stored.get("preprocessor", {}), "conditions": conditions})

    @computed_field  # type: ignore[prop-decorator]
    @property
    def gym_eval_config(self) -> EvalConfig | None:
        return None if self.eval_config.env_spec.is_atari else self.eval_config

    @computed_field  # type: ignore[prop-decorator]
    @property
    def flavour(self) -> dict[str, Any]:
        return self.eval_config.env_spec.kwargs if self.eval_config.env_spec.is_atari else {}

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        changes = dict(update or {})
        eval_config = changes.pop("gym_eval_config", None) or changes.get("eval_config", self.eval_config)
        if "opening" in changes:
            eval_config = eval_config.model_copy(update={"opening": changes.pop("opening")})
        if "preprocessor" in changes and changes["preprocessor"].max_pool:
            eval_config = eval_config.model_copy(update={"env_spec": eval_config.env_spec.but(max_pool=True)})
        return super().model_copy(update=changes | {"eval_config": eval_config}, deep=deep)

    # END TRANSITIONAL

    @property
    def env(self) -> str:
        return self.eval_config.env_spec.id

    @property
    def action_count(self) -> int:
        return self.eval_config.controls.size

    @property
    def is_continuous(self) -> bool:
        return self.eval_config.controls.is_continuous

    @property
    def spaces(self) -> Spaces:
        seen, has_masks = self.preprocessor, self.eval_config.has_masks
        actions = self.action_count, self.is_continuous
        plain = Spaces(seen.obs, seen.stack_shape, *actions, seen.categories, has_masks, seen.grid, seen.memory)
        return plain._replace(
            is_sparse=seen.is_sparse,
            is_privileged=self.is_privileged,
            has_goals=bool(self.route),
            reads_last_action=self.needs_state,
            reads_stack=self.needs_state or seen.takes_stacks,
            predicts_masks=self.predicts_masks,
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
        update = source.preprocessor.model_dump(include={"player", "dot"}) if source.env == self.env else {}
        update["has_history"] = source.needs_state or self.preprocessor.has_history
        if not source.preprocessor.grid:  # release 1 read a grid as it reads RAM
            update["grid"] = None
        preprocessor = Preprocessor.model_validate(self.preprocessor.model_dump() | update)  # A copy keeps its cache.
        spec = self.model_copy(update={"preprocessor": preprocessor, "is_trained": source.is_trained})
        if source.spaces.memory != spec.spaces.memory:
            raise GoExploreError(f"To start from that policy, set memory={str(bool(source.spaces.memory)).lower()}.")
        sees_alike = source.preprocessor.inputs == spec.preprocessor.inputs
        may_differ = ("is_privileged", "has_goals", "reads_last_action", "reads_stack", "predicts_masks")
        adopted = source.spaces._replace(**{name: getattr(spec.spaces, name) for name in may_differ})
        if adopted != spec.spaces or not sees_alike:
            differing = "actions" if sees_alike else "observations"
            raise GoExploreError(f"Cannot start from a policy for {source.env} that has other {differing}.")
        if source.design.learner != spec.design.learner:
            raise GoExploreError(f"That policy was learnt by {source.design.learner}. Choose the same learner.")
        return spec


class Policy:
    """One learnt by PPO samples its actions. One learnt by DQN takes the best."""

    def __init__(self, spec: PolicySpec, network: Network) -> None:
        self.spec, self.network, self._controls = spec, network, spec.eval_config.controls
        self._state_check = StateCheck()
        self.set_random_seed(None)

    @classmethod
    def load(cls, saved: bytes, name: str = BEST_FILE) -> Self:
        weights, notes = load_tensors(saved, name)
        try:
            spec = PolicySpec.model_validate(upgrade.policy_spec(notes))
            network = spec.network()
            network.load_state_dict(weights)
        except (ValueError, RuntimeError, LookupError) as error:
            raise _damaged(name, "its weights and description do not fit") from error
        if not all(each.isfinite().all() for each in weights.values()):
            raise _damaged(name, "some of its weights are not finite")
        if spec.route and not (spec.route.waypoints and "cells" in spec.route.settings):
            raise _damaged(name, "its route has no cells")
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
        preprocessor, controls = self.spec.preprocessor, self._controls
        given, is_batch = preprocessor.unbatch(observation)
        starts = np.broadcast_to(False if episode_start is None else episode_start, len(given))
        is_explicit = state is not _OMITTED
        state = state if is_explicit and self.spec.needs_state else None
        singles = []
        for env, each in enumerate(given):
            previous = None if state is None or starts[env] else tree_map(itemgetter(env), Observation(*state))
            last_action = previous.last_action if previous else controls.noop
            singles.append(preprocessor.observe(preprocessor.frame(each), last_action, previous))
            if preprocessor.takes_stacks:
                singles[-1] = singles[-1]._replace(frames=preprocessor.stack_in(each))
            if route := self.spec.route:
                goal = goal_for(
                    route, self.spec.eval_config.env_spec, preprocessor.obs, each, previous and previous.goal
                )
                singles[-1] = singles[-1]._replace(goal=goal)
        if belief := self.network.belief:  # an episode that begins has none yet
            singles = [
                each._replace(state=belief.first(each.frames[-1:])[0]) if each.state is None else each
                for each in singles
            ]
        obs = stack(singles)
        masks = self._masks(given, action_masks, is_batch)
        if masks is None and self.spec.spaces.has_masks:
            masks = self._predicted_masks(obs.frames)
        actions = self.act(obs._replace(action_mask=masks), deterministic)
        raw = [controls.to_env(controls.from_agent(each)) for each in actions]
        chosen = _batched(raw) if is_batch else raw[0] if controls.members else np.array(raw)[0]
        returned = self.remembered(obs, slice(None))._replace(last_action=actions)
        if state is not None:
            self._state_check.note_return()
        elif self.spec.needs_state and not starts.all():
            self._state_check.note_start(returned, is_explicit)
        return chosen, returned

    @torch.inference_mode()
    def _predicted_masks(self, frames: Array) -> Array:
        model = self.network.mask_model
        if not (model and model.is_reliable):
            raise GoExploreError(
                "This policy was trained with action masks, and has not learnt to tell them from an observation. "
                "Pass each one as `predict(..., action_masks=mask)`, or put it in the observation as `action_mask`."
            )
        return model.masks(torch.from_numpy(frames)).numpy()

    def _masks(self, observations: Sequence[Any], given: Any, is_batch: bool) -> Array | None:
        controls = self._controls
        if given is None:
            raw = [find_mask(each, None, None) for each in observations]
            if not self.spec.spaces.has_masks or raw[0] is None:
                return None
        elif is_batch:  # a vector environment gives a tuple of masks as a tuple of batches
            raw = list(zip(*given, strict=True) if isinstance(given, tuple) and np.ndim(given[0]) > 1 else given)
        else:
            raw = [given]
        masks = [None if controls.is_continuous else ActionMask.read(each, controls) for each in raw]
        if len(masks) != len(observations) or any(mask is None for mask in masks):
            raise GoExploreError(
                f"action_masks must have a value for each of {controls.size:,} discrete actions, for each observation."
            )
        return np.array([for_network(mask, controls.size) for mask in masks])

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


def _batched(actions: Sequence[Any]) -> Any:
    """As a vector environment takes them."""
    if isinstance(actions[0], dict):
        return {key: _batched([each[key] for each in actions]) for key in actions[0]}
    return tuple(map(_batched, zip(*actions, strict=True))) if isinstance(actions[0], tuple) else np.array(actions)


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
        settings = kind.parse(values)
        eval_config = EvalConfig.of_game(env_spec, action_count(env_spec.id), _opening(env_spec))
        controls = eval_config.controls
        preprocessor = Preprocessor.of_game(env_spec, settings.obs, settings.knowledge, settings.encoder == "sparse")
    else:
        found = found or examine(env_spec, warn, returns=False)
        preprocessor, controls = Preprocessor.of_parts(found.parts), found.controls
        settings = kind.parse({"obs": preprocessor.obs, **values}, is_atari=False)
        eval_config = EvalConfig(env_spec=env_spec, controls=controls, has_masks=found.has_masks)
    if settings.obs != preprocessor.obs:
        raise GoExploreError(f"{env_spec.id} has {preprocessor.obs} observations, so obs cannot be {settings.obs}.")
    if settings.encoder == "sparse" and not preprocessor.is_sparse:
        raise GoExploreError("encoder=sparse is for the screens of an Atari game, which --obs pixels chooses.")
    if controls.size > MOST_ACTIONS:
        raise GoExploreError(
            f"{env_spec.id} has {controls.size:,} actions, counting each combination, and an agent takes at most "
            f"{MOST_ACTIONS:,}. Use a gymnasium.ActionWrapper that offers fewer, or a Box that it rounds."
        )
    has_history = env_spec.is_atari or settings.memory or needs_history(env_spec, preprocessor)
    spec = PolicySpec(
        eval_config=eval_config,
        preprocessor=preprocessor.model_copy(
            update={"memory": _MEMORY_SIZE * settings.memory, "has_history": has_history, "max_pool": env_spec.max_pool}
        ),
        design=Design.of(settings),
        predicts_masks=eval_config.has_masks,
        is_trained=False,
    )
    check_fit(settings, spec.spaces, role)
    return spec, settings


def _opening(env_spec: EnvSpec) -> int | None:
    try:
        return find_opening(env_spec)[0]
    except InexactError:  # only `train` can play such a game
        return None
