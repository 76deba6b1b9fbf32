"""The settings of Phase 2."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field

from goexplore.agents.catalogue import BONUSES
from goexplore.agents.settings import AgentSettings
from goexplore.envs.atari import MAX_EPISODE_STEPS


class RobustifySettings(AgentSettings):
    method: Literal["default", "paper"] = Field("default", description="`paper` sets the paper's defaults.")
    find_player: bool = Field(True, description="Without domain cells, if points are rare: find the player in RAM.")
    shortening: int = Field(
        1000, ge=0, description="The most frames spent on finding shortcuts, for each step of a demonstration."
    )
    stage_steps: int = Field(40, ge=1, description="The least length of a stage.")
    window: int = Field(16, ge=1, description="Episodes start up to this many steps after the start point.")
    move_after: int = Field(24, ge=1, description="Episodes that decide whether a start point moves back.")
    move_threshold: float = Field(0.2, gt=0, le=1, description="The share of them that must succeed.")
    move_steps: int = Field(
        4, ge=0, description="How far it then moves, or up to four times as far. 0: a twelfth of the stage."
    )
    stall_after: int = Field(1000, ge=1, description="Episodes short of that share until a stall is reported.")
    arrival_share: float = Field(0.7, ge=0, le=1, description="Starts from where the policy last entered the stage.")
    retry_share: float = Field(0.5, ge=0, le=0.99, description="Failures that are tried again from a little before.")
    idle_share: float = Field(0.5, ge=0, le=1, description="With landmarks: retries that first stand for a while.")
    recovery_share: float = Field(0.25, ge=0, le=0.99, description="Failures in a mastered stage that play on.")
    patience: float = Field(1.5, ge=1, description="Steps allowed without progress, for each of the demonstration's.")
    spare_steps: int = Field(40, ge=0, description="Steps allowed on top of those.")
    headway_reward: float = Field(0.03, ge=0, description="With landmarks: the reward for a step along the route.")
    stage_reward: float = Field(0.5, ge=0, description="The reward for reaching a stage's goal.")
    failure_penalty: float = Field(0.1, ge=0, description="The cost of a lost life, or of too long without progress.")
    imitation: Literal["cloning", "self"] = Field("cloning", description="PPO: `self` is the paper's self-imitation.")
    margin: float = Field(0.1, ge=0, description="DQN: by how much a demonstrated action should be worth the most.")
    imitation_weight: float = Field(0.1, ge=0, description="The weight of copying the demonstration's actions.")
    timing_blind: bool = Field(True, description="When copying, hide the bytes that change whatever the player does.")
    warm_up: int = Field(300, ge=0, description="Gradient steps of copying alone, before the first episode.")
    games: int = Field(0, ge=0, le=4096, description="Games played at once. 0: 8 for each stage, from 32 to 128.")
    steps: int = Field(32, ge=1, le=4096, description="Steps of each game between updates.")
    discount: float = Field(0.98, gt=0, le=1, description="What a reward is worth a step earlier.")
    gae_lambda: float = Field(0.9, ge=0, le=1, description="PPO: how far advantages look ahead.")
    averaging: int = Field(30, ge=1, description="The saved policy averages the weights of about this many updates.")
    temperature: float = Field(0.5, gt=0, le=100, description="PPO: the saved policy divides its logits by this.")
    trial_episodes: int = Field(32, ge=1, le=10_000, description="Whole games in each evaluation during training.")
    trial_frames: int = Field(200_000, ge=1, description="The least frames of training between two evaluations.")
    stickiness: float = Field(0.25, ge=0, lt=1, description="Outside Atari: the chance that a discrete action sticks.")
    action_noise: float = Field(
        0.1, ge=0, le=10, description="The deviation added to continuous actions, which span 2."
    )
    seeds: Literal["auto", "explored", "new"] = Field(
        "auto", description="Outside Atari: where episodes start. `auto` is `new`, unless seeds change the layout."
    )
    tolerance: float = Field(0.25, ge=0, description="Outside Atari: success may miss the demonstration by this share.")
    copy_luck: bool = Field(False, description="Outside Atari: copy a demonstration even if it owes its score to luck.")
    worker_timeout: float = Field(120, gt=0, description="Seconds of silence after which a worker is replaced.")

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        return super().parse({**PAPER, **values} if values.get("method") == "paper" else values)

    @classmethod
    def _for_role(cls, defaults: dict[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
        """The route is known here, and its rewards are small and frequent. A full bonus would drown them."""
        defaults.pop("discount", None)
        if chosen["bonus"] in BONUSES:
            defaults["bonus_weight"] *= _BONUS_SHARE
        return defaults | _FOR_DQN if chosen.get("learner") == "dqn" else defaults


TRAINING_OUTSIDE_ATARI = {
    "discount": 0.99,
    "gae_lambda": 0.95,
    "stage_reward": 0,
    "move_steps": 0,
    "trial_frames": 20_000,
}

_BONUS_SHARE = 0.1
_FOR_DQN = {"imitation_weight": 1, "epsilon_steps": 0}


PAPER = {
    "knowledge": False,
    "find_player": False,
    "stage_steps": MAX_EPISODE_STEPS,
    "window": 32,
    "move_threshold": 0.1,
    "arrival_share": 0,
    "retry_share": 0,
    "recovery_share": 0,
    "patience": 1,
    "spare_steps": 13,  # 50 frames
    "stage_reward": 0,
    "failure_penalty": 0,
    "imitation": "self",
    "imitation_weight": 0.006,  # 0.1, over a batch of which one row in 17 is from a demonstration
    "timing_blind": False,
    "warm_up": 0,
    "steps": 128,
    "learning_rate": 1e-4,
    "discount": 0.999,
    "gae_lambda": 0.95,
    "clip": 0.1,
    "entropy_weight": 1e-5,
    "averaging": 1,
}
