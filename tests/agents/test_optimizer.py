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


def table_and_optimizer(**options):
    table = nn.Embedding.from_pretrained(torch.zeros(3, 2), freeze=False, sparse=True)
    return table, Optimizer(table, rate=0.1, **options)


def test_a_sparse_gradient_moves_only_its_rows_and_has_no_momentum():
    table, optimizer = table_and_optimizer()
    optimizer.step((table(torch.tensor([0, 0])) * torch.tensor([0.5, 3.5])).sum())  # [1, 7] has a root mean square of 5
    optimizer.step(table(torch.tensor([1])).sum())  # its moment is 0.001 / (1 - 0.999²), which is about a half
    expected = torch.tensor([[-0.02, -0.14], [-0.1414, -0.1414], [0, 0]])
    torch.testing.assert_close(table.weight.detach(), expected, atol=1e-4, rtol=0)


def test_a_sparse_gradient_is_clipped_and_its_moments_are_saved():
    (table, saved), (other, loaded) = (table_and_optimizer(max_grad_norm=1) for _ in range(2))
    assert saved.step((table(torch.tensor([2])) * torch.tensor([30, 40])).sum()) == 50
    other.load_state_dict(table.state_dict())
    loaded.load_state_dict(saved.state_dict())
    loaded.step((other(torch.tensor([2])) * torch.tensor([0.6, 0.8])).sum())  # the first gradient, once clipped
    torch.testing.assert_close(other.weight, 2 * table.weight)
