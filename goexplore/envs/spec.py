"""How a job names its environment: from what a user types to what is stored."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Self

import gymnasium
import numpy as np
from gymnasium.envs.registration import find_highest_version
from gymnasium.wrappers import MaxAndSkipObservation
from numpy.typing import NDArray
from pydantic import BaseModel, Field, field_validator

from archive import credentials
from goexplore import registry
from goexplore.envs import factory
from goexplore.envs.games import check_flavour, env_id, find_game, make_stock
from goexplore.envs.traits import ATARI, Traits, traits_of
from goexplore.errors import GoExploreError

if TYPE_CHECKING:
    from archive.reader import JobRecord

FRAMES_PER_STEP = ATARI.frames_a_step
MAX_EPISODE_STEPS = 27_000
TRAINING_SEEDS = (2**31, 2**32)  # far from those of evaluations

Bytes = NDArray[np.uint8]
Factory = Callable[..., gymnasium.Env[Any, Any]]
Restoring = Literal["own", "family", "copy", "replay"]


class EnvSpec(BaseModel, frozen=True):
    id: str  # a Gymnasium id, MODULE:ID, FILE.py:FACTORY, or the name of a factory that was given from Python
    kwargs: dict[str, Any] = {}  # with a placeholder for each secret
    seed: int = 0  # of the reset from which trajectories start
    restoring: Restoring = "replay"  # outside Atari
    remakes: bool = False  # it repeats itself only in a new instance, so every reset makes one
    renders: bool = False  # to arrays, if its maker takes a `render_mode`
    max_pool: bool = False  # a game's observation is the brighter, at each pixel, of a step's last two frames
    # A snapshot holds only what differs from this pickle, which all of a job's processes are given.
    first_state: bytes = Field(default=b"", exclude=True, repr=False)

    @field_validator("kwargs")
    @classmethod
    def _conceal(cls, kwargs: dict[str, Any]) -> Any:
        return credentials.conceal(kwargs)

    @classmethod
    def of(cls, env: str | Factory, kwargs: Mapping[str, Any] | None = None, seed: int = 0) -> Self:
        try:
            stored = json.loads(json.dumps(kwargs or {}, allow_nan=False))
        except (TypeError, ValueError) as error:
            raise GoExploreError(f"An environment's arguments are stored as JSON: {error}. Use a factory.") from None
        name = _identify(env)
        if traits_of(name) is not ATARI:
            return cls(id=name, kwargs=factory.typed_arguments(name, credentials.reveal(stored)), seed=seed)
        if seed:
            raise GoExploreError("Without sticky actions no Atari game depends on a seed, so reset_seed cannot be set.")
        check_flavour(name, stored)
        return cls(id=name, kwargs=stored)

    @classmethod
    def of_job(cls, job: "JobRecord") -> Self:
        if policy := job.counters.get("policy"):
            return cls.model_validate(policy["eval_config"]["env_spec"])
        return cls(
            id=job.env,
            kwargs=job.settings.get("env", {}),
            seed=job.settings.get("reset_seed", 0),
            restoring=(not job.returns_by_policy and job.counters.get("restoring")) or "replay",
            remakes=job.counters.get("remakes", False),
        )

    @property
    def is_atari(self) -> bool:
        return self.traits is ATARI

    @property
    def traits(self) -> Traits:
        return traits_of(self.id)

    @property
    def frames_a_step(self) -> int:
        return self.traits.frames_a_step

    @property
    def returns_by_replay(self) -> bool:
        return self.restoring == "replay" and not self.traits.stores_snapshots

    @property
    def rom(self) -> str | None:
        """The name of the Atari ROM that it needs, such as `montezuma_revenge`."""
        return find_game(self.id) if self.is_atari else None

    @property
    def replay_kwargs(self) -> dict[str, Any]:
        """The arguments with which stock Gymnasium replays its trajectories."""
        return self.kwargs | {"repeat_action_probability": 0.0} if self.is_atari else self.kwargs

    @property
    def short_name(self) -> str:
        """For a folder."""
        return self.rom or re.split("[:/]", self.id)[-1]

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def check(self) -> None:
        """Refuse a stored one that cannot be made here, and otherwise make it known to the workers."""
        if not self.is_atari:
            _identify(self.id)
            self.make().close()

    def drawn(self) -> Self:
        """One that can be drawn. It is restored by replay, as a window cannot be copied."""
        return self.but(renders=True, restoring="replay")

    def make(self) -> Any:
        """Gymnasium's own environment."""
        if self.is_atari:
            options = {"render_mode": "rgb_array" if self.renders else None, **self.kwargs}
            if self.max_pool:
                return MaxAndSkipObservation(make_stock(self.id, frameskip=1, **options), FRAMES_PER_STEP)
            return make_stock(self.id, **options)
        return factory.make(self.id, self.kwargs, self.renders)


def _identify(env: str | Factory) -> str:
    if not isinstance(env, str):
        if not callable(env):
            raise GoExploreError("Each worker makes its own environment, so give a function, as in lambda: MyEnv().")
        return registry.share(env)
    name = env.strip()
    if name.lower().endswith(".py"):
        raise GoExploreError(f"Name the function or class that makes the environment, as in {name}:make_env.")
    if ":" in name:
        return registry.absolute_reference(name)
    if not name.lower().startswith("ale/") and (registered := factory.registered(name)):
        spec = gymnasium.registry[registered]
        # A script may have registered it, and no worker runs that script.
        is_local = str(spec.entry_point).startswith("__main__:")
        registry.share(replace(spec, entry_point=factory.creator(spec)) if is_local else spec, registered)
        return registered
    if re.search(r"-v[0-46-9]$", name) or ("/" in name and not name.lower().startswith("ale/")):
        raise factory.unknown(name)
    try:
        return env_id(find_game(name))
    except GoExploreError:
        if (version := find_highest_version(None, name)) is not None:
            return _identify(f"{name}-v{version}")
        factory.refuse_bare_module(name)
        raise
