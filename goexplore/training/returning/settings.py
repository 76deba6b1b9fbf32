"""The settings of a run that returns by policy."""

from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import Field

from goexplore.agents.settings import TrainSettings

# Those of `ExploreSettings` that such a run reads.
CELL_SETTINGS = {"cells", "bins", "attributes", "width", "height", "levels"}
SHARED = CELL_SETTINGS | {"returning", "seed", "reset_seed", "explorer", "repeat_probability", "rollout_steps"}


class ReturnSettings(TrainSettings):
    stickiness: float = Field(0, ge=0, lt=1, description="Outside Atari: the chance that a discrete action sticks.")
    spare_steps: int = Field(
        60, ge=1, description="A return fails after this many steps without progress, on top of its longest leg."
    )
    imitation_weight: float = Field(
        0.5, ge=0, description="The weight of imitating legs that are new, forgotten or deadly."
    )
    averaging: int = Field(30, ge=1, description="The saved policy averages the weights of about this many updates.")

    OUTSIDE_ATARI: ClassVar[dict[str, Any]] = {"spare_steps": 20, "gamma": 0.95, "num_envs": 16}

    @classmethod
    def _for_role(cls, defaults: dict[str, Any], chosen: Mapping[str, Any]) -> dict[str, Any]:
        """A route pays often, so the learner need not look far ahead."""
        return defaults | {"gamma": 0.98, "gae_lambda": 0.9}

    FOLLOWS_ROUTES: ClassVar[bool] = True
