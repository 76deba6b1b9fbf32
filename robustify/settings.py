"""The settings of Phase 2."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from pydantic import Field, field_validator

from goexplore import registry
from goexplore.agents.catalogue import BONUSES
from goexplore.agents.settings import TrainSettings
from goexplore.cells.catalogue import KINDS
from goexplore.envs.spec import MAX_EPISODE_STEPS

_PLAIN = {"stage_steps": MAX_EPISODE_STEPS, "retry_share": 0, "recovery_share": 0, "failure_penalty": 0}  # one stage
_BONUS_SHARE = 0.1
_FOR_SPARSE = {"learning_rate": 5e-4, "anneal_to": 0.2, "reward_scale": "least"}
_FOR_DQN = {"imitation_weight": 1, "epsilon_steps": 0}


class RobustifySettings(TrainSettings):
    method: Literal["default", "paper"] = Field("default", description="`paper` follows the paper's algorithm.")
    cells: str = Field("auto", description="Cells to track progress by: FILE.py:NAME. Default: the run's own.")
    find_player: bool = Field(True, description="In a game without cells, if points are rare: find the player in RAM.")
    egocentric: bool = Field(True, description="With sparse features: find the player on screen, and look around it.")
    max_pool: bool = Field(
        False,
        description="From a game's pixels: see the maximum of a step's last two frames, for sprites that flicker.",
    )
    privileged: bool = Field(
        True,
        description="With sparse features: train on the clock's phase and the route's leg, and estimate them in play.",
    )
    shortening: int = Field(
        1000, ge=0, description="The most frames spent on shortening a demonstration, for each of its steps."
    )
    stage_steps: int = Field(40, ge=1, description="The least length of a stage.")
    frontier: float = Field(
        16, ge=0, description="Train the first stages, until this many failures are expected in them. 0: all stages."
    )
    window: int = Field(16, ge=1, description="Episodes start up to this many steps after the start point.")
    move_after: int = Field(24, ge=1, description="Episodes from the window between two moves of a start point.")
    move_threshold: float = Field(0.2, gt=0, le=1, description="The success rate at which a window stays where it is.")
    move_steps: int = Field(
        4, ge=0, description="A move is at most four times this. 0: a twelfth of the stage, with a window to match."
    )
    stall_after: int = Field(1000, ge=1, description="Episodes without a gain until a stage is reported as stalled.")
    reset_share: float = Field(0, ge=0, le=0.5, description="The share of environments that play plain episodes.")
    arrival_share: float = Field(
        0.7, ge=0, le=1, description="Once a stage is home: the share of starts where the policy entered it."
    )
    retry_share: float = Field(0.5, ge=0, le=0.99, description="Episodes that start a little before a failure.")
    idle_share: float = Field(
        0.5, ge=0, le=1, description="Retries that first let time pass; with a clock, starts that reset it."
    )
    recovery_share: float = Field(0.25, ge=0, le=0.99, description="Failures in a mastered stage that play on.")
    patience: float = Field(1.5, ge=1, description="Steps allowed without progress, for each of the demonstration's.")
    spare_steps: int = Field(40, ge=0, description="Steps allowed on top of those.")
    reward_scale: Literal["least", "median", "peak", "paper"] = Field(
        "median",
        description="Divide points by the `least` or `median` win and clip, by the `peak` return, or as the `paper`.",
    )
    progress_reward: float = Field(0.03, ge=0, description="With cells: the reward for a step along the demonstration.")
    stage_reward: float = Field(0.5, ge=0, description="The reward for reaching a stage's goal.")
    failure_penalty: float = Field(0.1, ge=0, description="The cost of a lost life, or of too long without progress.")
    imitation: Literal["cloning", "self"] = Field(
        "cloning", description="PPO: behaviour `cloning`, or the paper's `self`-imitation."
    )
    margin: float = Field(0.1, ge=0, description="DQN: by how much a demonstrated action should be worth the most.")
    imitation_weight: float = Field(0.1, ge=0, description="The weight of the imitation loss.")
    timing_blind: bool = Field(True, description="In imitation, hide the bytes that change whatever the player does.")
    warm_up: int = Field(300, ge=0, description="Gradient steps of imitation alone, before the first episode.")
    num_envs: int = Field(0, ge=0, le=4096, description="Environments played at once. 0: 8 a stage, from 32 to 64.")
    policy_lag: int = Field(1, ge=0, le=1, description="1: collect the next rollout during the update on this one.")
    gamma: float = Field(0.98, gt=0, le=1, description="The discount: what a reward is worth a step earlier.")
    gae_lambda: float = Field(0.9, ge=0, le=1, description="PPO: the λ of generalised advantage estimation.")
    anneal_to: float = Field(
        1, gt=0, le=1, description="As the stages are mastered, the learning rate falls to this share of its first."
    )
    averaging: int = Field(30, ge=1, description="The saved policy averages the weights of about this many updates.")
    temperature: float = Field(0.5, gt=0, le=100, description="PPO: the saved policy divides its logits by this.")
    eval_episodes: int = Field(32, ge=1, le=10_000, description="Whole episodes in each evaluation during training.")
    eval_frames: int = Field(200_000, ge=1, description="The least frames of training between two evaluations.")
    stickiness: float = Field(0.25, ge=0, lt=1, description="Outside Atari: the chance that a discrete action sticks.")
    action_noise: float = Field(
        0.1, ge=0, le=10, description="The deviation added to continuous actions, which span 2."
    )
    seeds: Literal["auto", "explored", "new"] = Field(
        "auto", description="Outside Atari: where episodes start. `auto` is `new`, unless seeds change the layout."
    )
    success: float | None = Field(None, description="The least score of a success, as --success gives it.")
    tolerance: float = Field(
        0.25, ge=0, description="In training, a final score may miss the demonstration's by this share."
    )
    copy_luck: bool = Field(False, description="Imitate a demonstration even if it owes its score to luck.")

    OUTSIDE_ATARI: ClassVar[dict[str, Any]] = _PLAIN | {
        "reward_scale": "peak",
        "stage_reward": 0,
        "move_steps": 0,
        "gamma": 0.99,
        "gae_lambda": 0.95,
        "eval_frames": 20_000,
        # At 0.9, a policy that sees no last action cannot unlearn walking into a wall. At 1, it unlearns what is right.
        "sure_probability": 0.99,
    }
    PAPER: ClassVar[dict[str, Any]] = _PLAIN | {
        "knowledge": False,
        "find_player": False,
        "egocentric": False,
        "privileged": False,
        "shortening": 0,
        "copy_luck": True,
        "window": 32,  # 128 frames
        "move_steps": 8,
        "move_threshold": 0.1,
        "reset_share": 1 / 11,  # one share beside those of ten demonstrations
        "arrival_share": 0,
        "patience": 1,
        "spare_steps": 13,  # 50 frames
        "reward_scale": "paper",
        "progress_reward": 0,
        "stage_reward": 0,
        "imitation": "self",
        "imitation_weight": 0.006,  # 0.1, over a batch of which one row in 17 is from a demonstration
        "timing_blind": False,
        "warm_up": 0,
        "policy_lag": 0,
        "num_steps": 128,
        "n_epochs": 4,
        "learning_rate": 1e-4,
        "gamma": 0.999,
        "gae_lambda": 0.95,
        "clip_range": 0.1,
        "vf_coef": 0.25,
        "sure_probability": 1,
        "ent_coef": 1e-5,
        "averaging": 1,
        "temperature": 1,
    }

    @classmethod
    def in_effect(cls, stored: Mapping[str, Any], is_atari: bool) -> dict[str, Any]:
        """A job without `reward_scale` is from release 1, which outside Atari stored settings that it did not use."""
        implied = {"reward_scale": "median"} if is_atari else _PLAIN | {"reward_scale": "peak", "stage_reward": 0}
        return {**stored} if "reward_scale" in stored else {**stored, **implied, "reset_share": 0}

    @property
    def is_privileged(self) -> bool:
        """A recurrent network has a memory of its own, and plain episodes follow no route."""
        return self.privileged and self.encoder == "sparse" and not self.memory and not self.reset_share

    @field_validator("cells")
    @classmethod
    def _find_cells(cls, name: str) -> str:
        """One file of settings may serve both phases, and Phase 1's built-in kinds of cell mean nothing more here."""
        return "auto" if name in KINDS else registry.absolute_reference(name)

    @classmethod
    def _for_role(cls, defaults: dict[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
        """The route is known here, and its rewards are small and frequent. A full bonus would drown them."""
        defaults.pop("gamma", None)
        if chosen["bonus"] in BONUSES:
            defaults["bonus_weight"] *= _BONUS_SHARE
        if chosen.get("encoder") == "sparse":
            defaults = _FOR_SPARSE | defaults
        return defaults | _FOR_DQN if chosen.get("learner") == "dqn" else defaults
