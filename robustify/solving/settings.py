"""The settings of `solve`, beside those of its searches."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from robustify.settings import BackwardSettings

SOLVE = "solve"  # their prefix, where one is needed
SEARCH = "search"  # the table of a job's settings that is for its searches
SEARCH_DEFAULTS = {"lag": 0}  # A search has one process, so nothing waits.

_DEFAULTS = {
    # There are many demonstrations, and each gets few episodes, so a narrow window moves after every one.
    "start_points": 12,
    "window": 3,
    "move_after": 1,
    "backward_share": 0.5,
    "imitation_weight": 0.3,
    "num_envs": 16,
    "learning_rate": 6e-4,
    "gae_lambda": 0.9,
    "ent_coef": 0.03,
    "octaves": 2,
    "noise_correlation": 0.5,
    "sure_probability": 1,
    "averaging": 20,
    "eval_episodes": 50,
    "eval_frames": 10_000,
}


class SolveSettings(BackwardSettings):
    search_share: float = Field(0.4, gt=0, lt=1, description="The most of all frames that goes to searching.")
    search_frames: int = Field(
        30_000, ge=1, description="Frames until a search is given up. It doubles while most of them are."
    )

    @classmethod
    def _for_role(cls, defaults: dict[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
        return _DEFAULTS | defaults | ({"epsilon_steps": 0} if chosen["learner"] == "dqn" else {})
