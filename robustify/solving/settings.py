"""The settings of `solve`, beside those of its searches."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from goexplore.agents.settings import TrainSettings
from goexplore.envs.checks import Examination
from goexplore.envs.observations import ACHIEVED_GOAL, DESIRED_GOAL

SOLVE = "solve"  # their prefix, where one is needed
SEARCH = "search"  # the table of a job's settings that is for its searches
SEARCH_DEFAULTS = {"lag": 0}  # a search has one process, so nothing waits

_FEW_NUMBERS = 16


def defaults_for(found: Examination) -> dict[str, float]:
    """Those that depend on the environment."""
    defaults: dict[str, float] = {}
    if 0 < sum(part.size for part in found.parts if part.kind == "numbers") <= _FEW_NUMBERS:
        defaults |= {"octaves": 2, "learning_rate": 3e-4}
    if found.controls.is_continuous:
        defaults["learning_rate"] = 3e-4
        if {(ACHIEVED_GOAL,), (DESIRED_GOAL,)} <= {part.path for part in found.parts}:
            # Hindsight learns from wherever noise leads.
            defaults |= {"noise_correlation": 0.9, "temperature": 2, "search_share": 0.1}
    return defaults


class SolveSettings(TrainSettings):
    search_share: float = Field(0.4, gt=0, lt=1, description="The most of all frames that goes to searching.")
    search_frames: int = Field(
        30_000, ge=1, description="Frames until a search is given up. It doubles while most of them are."
    )
    backward_share: float = Field(0.5, ge=0, le=1, description="The share of episodes that start along a solution.")
    spare_steps: int = Field(40, ge=1, description="A training episode ends after this many steps without news.")
    imitation_weight: float = Field(0.3, ge=0, description="The weight of imitating the solutions.")
    self_imitation: bool = Field(True, description="Also imitate the policy's own successes, without their loops.")
    hindsight_weight: float = Field(1, ge=0, description="The weight of imitating the ways to goals that were reached.")
    lucky_lambda: float = Field(0.8, ge=0, le=1, description="PPO: `gae_lambda`, once solutions prove to be luck.")
    margin: float = Field(0.1, ge=0, description="DQN: by how much a demonstrated action should be worth the most.")
    num_envs: int = Field(16, ge=1, le=4096, description="Environments played at once.")
    sure_probability: float = Field(
        1, gt=0, le=1, description="PPO: an action likelier than this gets an advantage of 0. 1: plain PPO."
    )
    averaging: int = Field(20, ge=1, description="The saved policy averages the weights of about this many updates.")
    temperature: float = Field(0.5, gt=0, le=100, description="PPO: the saved policy divides its logits by this.")
    eval_episodes: int = Field(50, ge=1, le=10_000, description="Whole episodes in each evaluation during training.")
    eval_frames: int = Field(10_000, ge=1, description="The least frames of training between two evaluations.")
    success: float | None = Field(None, description="The least score of a success, as --success gives it.")
    tolerance: float = Field(0.25, ge=0, description="In training, a score may miss the solutions' by this share.")

    @classmethod
    def _for_role(cls, defaults: dict[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
        return defaults | {"epsilon_steps": 0} if chosen.get("learner") == "dqn" else defaults
