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
FOR_HINDSIGHT_REPLAY = {
    "agent": "sac",
    "imitation_weight": 0,
    "novelty_weight": 0,
    "search_share": 0.03,
    "return_share": 0.4,
    "num_envs": 8,
    "num_steps": 16,
    "hidden_units": 128,
    "batch_size": 256,
    "replay_ratio": 64,
    "learning_rate": 1e-3,
    "tau": 0.02,
    "alpha_init": 0.01,
    "averaging": 10,
}


def gamma_for(episode_steps: float) -> float:
    """With a shorter horizon values settle sooner, and nothing lies further off than an episode lasts."""
    return min(max(1 - 1.5 / episode_steps, 0.9), 0.99)


class SolveSettings(BackwardSettings):
    search_share: float = Field(0.4, gt=0, lt=1, description="The most of all frames that goes to searching.")
    return_share: float = Field(
        0, ge=0, lt=1, description="With goals: the share of episodes that start where a rare one was achieved."
    )
    novelty_weight: float = Field(
        0.025, ge=0, description="The most bonus for what is new in an episode, in units of reward for a nat."
    )
    search_frames: int = Field(
        30_000, ge=1, description="Frames until a search is given up. It doubles while all of them are."
    )

    @classmethod
    def _for_role(cls, defaults: dict[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
        return _DEFAULTS | defaults | ({"epsilon_steps": 0} if chosen["learner"] == "dqn" else {})
