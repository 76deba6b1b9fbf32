"""From settings to the parts of an agent."""

from collections.abc import Callable
from typing import Any

from goexplore.agents.dqn import DQN
from goexplore.agents.learners import Learner
from goexplore.agents.networks import Design, Network, Spaces
from goexplore.agents.plain import PlainValues
from goexplore.agents.planning.plans import LinearPlans, TablePlans
from goexplore.agents.planning.rlsvi import RLSVI
from goexplore.agents.planning.tabular import Tabular
from goexplore.agents.posteriors.ensemble import Ensemble
from goexplore.agents.posteriors.flows import Flowing
from goexplore.agents.posteriors.regression import Regression
from goexplore.agents.posteriors.variational import Variational
from goexplore.agents.ppo import PPO
from goexplore.agents.sac import SAC
from goexplore.agents.sampling import Gaussian, Softmax
from goexplore.agents.settings import AgentSettings
from goexplore.agents.squashed import Squashed

_MakeNetwork = Callable[[Spaces, Design], Network]

_POSTERIORS: dict[str, _MakeNetwork] = {
    "none": PlainValues,
    "ensemble": Ensemble,
    "regression": Regression,
    "gaussian": Variational,
    "flow": Flowing,
}
_OTHER_NETWORKS: dict[str, _MakeNetwork] = {
    "sac": Squashed,
    "rlsvi": LinearPlans,
    "ucrl": TablePlans,
    "psrl": TablePlans,
}
_LEARNERS: dict[str, Callable[[Any, AgentSettings], Learner]] = {
    "ppo": PPO,
    "dqn": DQN,
    "sac": SAC,
    "rlsvi": RLSVI,
    "ucrl": Tabular,
    "psrl": Tabular,
}


def make_network(spaces: Spaces, design: Design) -> Network:
    if design.learner == "ppo":
        return (Gaussian if spaces.is_continuous else Softmax)(spaces, design)
    kind = _POSTERIORS[design.posterior] if design.learner == "dqn" else _OTHER_NETWORKS[design.learner]
    return kind(spaces, design)


def make_learner(network: Network, settings: AgentSettings) -> Learner:
    return _LEARNERS[settings.learner](network, settings)
