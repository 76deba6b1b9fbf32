"""From settings to the parts of an agent."""

from goexplore.agents.dqn import DQN
from goexplore.agents.learners import Learner
from goexplore.agents.networks import Design, Network, Spaces
from goexplore.agents.plain import PlainValues
from goexplore.agents.ppo import PPO
from goexplore.agents.sampling import Gaussian, Softmax
from goexplore.agents.settings import AgentSettings

_LEARNERS: dict[str, type[Learner]] = {"ppo": PPO, "dqn": DQN}


def make_network(spaces: Spaces, design: Design) -> Network:
    if design.learner == "ppo":
        return (Gaussian if spaces.is_continuous else Softmax)(spaces, design)
    return PlainValues(spaces, design)


def make_learner(network: Network, settings: AgentSettings) -> Learner:
    return _LEARNERS[settings.learner](network, settings)
