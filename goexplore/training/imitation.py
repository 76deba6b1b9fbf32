"""The loss for imitating recorded actions."""

import torch
from torch import Tensor

from goexplore.agents.networks import Network, as_tensors
from goexplore.agents.spaces import Array, Observation


def imitate(network: Network, obs: Observation, actions: Array, margin: float) -> Tensor:
    """A loss for each step. The actions are as an agent gives them."""
    targets = torch.as_tensor(actions, device=network.device)
    if not network.spaces.is_continuous:
        targets = torch.nn.functional.one_hot(targets, network.spaces.action_count)
    return network.imitate(as_tensors(obs, network.device), targets.float(), margin)[0]
