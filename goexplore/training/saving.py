"""Between an agent and the file of its policy."""

from pathlib import Path

from goexplore.agents.agent import Agent
from goexplore.agents.networks import Network
from goexplore.policies.policy import Policy, PolicySpec
from goexplore.policies.tensor_files import read_policy_file


def policy_of(spec: PolicySpec, agent: Agent, network: Network) -> Policy:
    """`network` is the agent's own, or its average."""
    return Policy(spec.model_copy(update={"is_trained": True}) if agent.steps else spec, network)


def read_policy(path: Path) -> Policy:
    return Policy.load(read_policy_file(path), str(path))
