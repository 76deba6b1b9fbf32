"""The settings of the backward algorithm, and those that `robustify` adds to them."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from pydantic import Field, field_validator

from goexplore import registry
from goexplore.agents.catalogue import BONUSES
from goexplore.agents.settings import TrainSettings
from goexplore.cells.catalogue import KINDS
from goexplore.envs.spec import MAX_EPISODE_STEPS

# With these, a demonstration is one stage, only its points and progress are paid, and no failure is returned to.
_PLAIN = {
    "stage_steps": MAX_EPISODE_STEPS,
    "retry_share": 0,
    "recovery_share": 0,
    "stage_reward": 0,
    "failure_penalty": 0,
}
_BONUS_SHARE = 0.1


class BackwardSettings(TrainSettings):
    """Those that `robustify` and `solve` share."""

    start_points: int = Field(0, ge=0, description="The most places in a stage at which episodes start. 0: every step.")
    window: int = Field(16, ge=1, description="Episodes start at this many of those places at a time.")
    move_after: int = Field(24, ge=1, description="Episodes from a window between two of its moves.")
    move_threshold: float = Field(0.2, gt=0, le=1, description="The success rate at which a window stays where it is.")
    backward_share: float = Field(
        1, ge=0, le=1, description="The share of environments that start along a demonstration. The others reset."
    )
    arrival_share: float = Field(
        0.7, ge=0, le=1, description="Once a stage is home: the share of starts where the policy enters it."
    )
    spare_steps: int = Field(40, ge=0, description="Steps without progress that are allowed on top of the usual.")
    imitation_weight: float = Field(0.1, ge=0, description="The weight of the imitation loss.")
    averaging: int = Field(30, ge=1, description="The saved policy averages the weights of about this many updates.")
    temperature: float = Field(0.5, gt=0, le=100, description="PPO: the saved policy divides its logits by this.")
    eval_episodes: int = Field(32, ge=1, le=10_000, description="Whole episodes in each evaluation during training.")
    eval_frames: int = Field(200_000, ge=1, description="The least frames of training between two evaluations.")
    success: float | None = Field(None, description="The least score of a success, as --success gives it.")

    @property
    def is_paper(self) -> bool:
        return False


class RobustifySettings(BackwardSettings):
    method: Literal["default", "paper"] = Field("default", description="`paper` follows the paper's algorithm.")
    cells: str = Field("auto", description="Cells to track progress by: FILE.py:NAME. Default: the run's own.")
    find_player: bool = Field(True, description="In a game without cells, if points are rare: find the player in RAM.")
    max_pool: bool = Field(
        False,
        description="From a game's pixels: see the maximum of a step's last two frames, for sprites that flicker.",
    )
    shortening: int = Field(
        1000, ge=0, description="The most frames spent on shortening a demonstration, for each of its steps."
    )
    stage_steps: int = Field(40, ge=1, description="The least length of a stage.")
    frontier: float = Field(
        16, ge=0, description="Train the first stages, until this many failures are expected in them. 0: all stages."
    )
    retry_share: float = Field(0.5, ge=0, le=0.99, description="Episodes that start a little before a failure.")
    recovery_share: float = Field(0.25, ge=0, le=0.99, description="Failures in a mastered stage that play on.")
    progress_reward: float = Field(0.03, ge=0, description="With cells: the reward for a step along the demonstration.")
    stage_reward: float = Field(0.5, ge=0, description="The reward for reaching a stage's goal.")
    failure_penalty: float = Field(0.1, ge=0, description="The cost of a lost life, or of too long without progress.")
    timing_blind: bool = Field(True, description="In imitation, hide the bytes that change whatever the player does.")
    warm_up: int = Field(300, ge=0, description="Gradient steps of imitation alone, before the first episode.")
    num_envs: int = Field(0, ge=0, le=4096, description="Environments played at once. 0: 8 a stage, from 32 to 64.")
    stickiness: float = Field(0.25, ge=0, lt=1, description="Outside Atari: the chance that a discrete action sticks.")
    action_noise: float = Field(
        0.1, ge=0, le=10, description="The deviation added to continuous actions, which span 2."
    )
    seeds: Literal["auto", "explored", "new"] = Field(
        "auto", description="Outside Atari: where episodes start. `auto` is `new`, unless seeds change the layout."
    )

    OUTSIDE_ATARI: ClassVar[dict[str, Any]] = _PLAIN | {
        "start_points": 48,
        "gamma": 0.99,
        "gae_lambda": 0.95,
        "eval_frames": 20_000,
        # At 0.9, a policy that sees no last action cannot unlearn walking into a wall. At 1, it unlearns what is right.
        "sure_probability": 0.99,
    }
    PAPER: ClassVar[dict[str, Any]] = _PLAIN | {
        "knowledge": False,
        "find_player": False,
        "shortening": 0,
        "start_points": 0,
        "window": 32,  # 128 frames
        "move_threshold": 0.1,
        "backward_share": 10 / 11,  # The paper has one share of plain episodes beside ten demonstrations.
        "arrival_share": 0,
        "spare_steps": 13,  # 50 frames
        "progress_reward": 0,
        "imitation_weight": 0.006,  # This is 0.1, over a batch of which one row in 17 is from a demonstration.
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

    @property
    def is_paper(self) -> bool:
        return self.method == "paper"

    @property
    def is_privileged(self) -> bool:
        """A recurrent network has a memory of its own, and plain episodes follow no route."""
        return self.encoder == "sparse" and not self.memory and self.backward_share == 1 and not self.is_paper

    @field_validator("cells")
    @classmethod
    def _find_cells(cls, name: str) -> str:
        """One file of settings may serve both phases, and Phase 1's built-in kinds of cell mean nothing more here."""
        return "auto" if name in KINDS else registry.absolute_reference(name)

    @classmethod
    def _for_role(cls, defaults: dict[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
        """The route is known here, and its rewards are small and frequent. A full bonus would drown them."""
        defaults = {"gae_lambda": 0.9, "policy_lag": 1} | defaults | {"gamma": 0.98}
        if chosen["bonus"] in BONUSES:
            defaults["bonus_weight"] *= _BONUS_SHARE
        if chosen.get("encoder") == "sparse":
            defaults.setdefault("learning_rate", 5e-4)
        if chosen.get("learner") == "dqn":
            defaults |= {"imitation_weight": 1, "epsilon_steps": 0}
        return defaults
