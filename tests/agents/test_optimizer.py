import torch
from torch import nn

from goexplore.agents.optimizer import Optimizer


def test_moments_return_to_their_weights_whatever_the_order_of_the_layers():
    def descent_of(names):
        weights = nn.ParameterDict([(name, torch.zeros(1)) for name in names])
        return weights, Optimizer(weights, rate=0.1)

    (weights, saved), (reordered, loaded) = descent_of("abc"), descent_of("cba")
    saved.step((weights["a"] - weights["b"]).sum())
    reordered.load_state_dict(weights.state_dict())
    loaded.load_state_dict(saved.state_dict())
    for each, optimizer in ((weights, saved), (reordered, loaded)):
        optimizer.step((each["a"] + each["b"] + each["c"]).sum())
    torch.testing.assert_close(dict(reordered), dict(weights), rtol=0, atol=0)
