"""Whether an agent fits an environment and a role."""

from archive.errors import GoExploreError
from goexplore.agents.bonuses.finding import find_bonus
from goexplore.agents.catalogue import LEARNERS
from goexplore.agents.networks import Spaces
from goexplore.agents.settings import AgentSettings

_SEE_LIST = "`goexplore list agents` shows what each one fits."
_MOST_FEATURES = 4096  # RLSVI's cost is their cube


def check_fit(settings: AgentSettings, spaces: Spaces, role: str) -> None:
    """`role` is "explorer", "robustifier" or "alone". A bonus from a file or another package is loaded, to check it."""
    learner, actions = LEARNERS[settings.learner], "continuous" if spaces.is_continuous else "discrete"
    name = settings.agent + ("" if settings.has_usual_learner else f" with learner={settings.learner}")
    if actions not in learner.actions:
        raise GoExploreError(
            f"{name} needs {learner.actions[0]} actions, and this environment's are {actions}. {_SEE_LIST}"
        )
    if role not in learner.roles:
        raise GoExploreError(f"{name} has no network to imitate with, so it cannot be the {role}. {_SEE_LIST}")
    if spaces.obs not in learner.observations:
        taken = " or ".join(learner.observations)
        raise GoExploreError(f"{name} needs {taken} observations, and cannot learn from {spaces.obs}. {_SEE_LIST}")
    if settings.learner == "rlsvi" and (size := spaces.view_shape[1]) > _MOST_FEATURES:
        raise GoExploreError(f"{name} takes at most {_MOST_FEATURES:,} features, and these observations have {size:,}.")
    if settings.learner in ("ucrl", "psrl") and spaces.categories > settings.table_size:
        raise GoExploreError(f"This environment has {spaces.categories:,} states. Set table_size to at least that.")
    if settings.has_foreign_bonus:
        find_bonus(settings.bonus)
