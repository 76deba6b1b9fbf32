"""The settings of `solve`, beside those of its searches."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from goexplore.envs.checks import Examination
from goexplore.envs.observations import ACHIEVED_GOAL, DESIRED_GOAL
from robustify.settings import BackwardSettings

SOLVE = "solve"  # their prefix, where one is needed
SEARCH = "search"  # the table of a job's settings that is for its searches
SEARCH_DEFAULTS = {"lag": 0}  # A search has one process, so nothing waits.

_FEW_NUMBERS = 16
_DEFAULTS = {
    # There are many demonstrations, and each gets few episodes, so a narrow window moves after every one.
    "start_points": 12,
    "window": 3,
    "move_after": 1,
    "backward_share": 0.5,
    "imitation_weight": 0.3,
    "num_envs": 16,
    "sure_probability": 1,
    "averaging": 20,
    "eval_episodes": 50,
    "eval_frames": 10_000,
}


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


class SolveSettings(BackwardSettings):
    search_share: float = Field(0.4, gt=0, lt=1, description="The most of all frames that goes to searching.")
    search_frames: int = Field(
        30_000, ge=1, description="Frames until a search is given up. It doubles while most of them are."
    )

    @classmethod
    def _for_role(cls, defaults: dict[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
        return _DEFAULTS | defaults | ({"epsilon_steps": 0} if chosen["learner"] == "dqn" else {})
