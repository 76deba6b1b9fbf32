"""Adam as a module, so that its moments are saved with whatever owns it."""

import torch
from torch import Tensor, nn

State = dict[str, Tensor]

_DECAY, _EPSILON = 0.999, 1e-5  # Adam's β₂ and ε


def _with_gradient(gradient: Tensor) -> Tensor:
    """torch clips the gradients of tensors, and only dense ones."""
    holder = torch.empty_like(gradient)
    holder.grad = gradient
    return holder


class Optimizer(nn.Module):
    """A moment is saved under its weight's name, so a checkpoint does not depend on the order of the layers.

    A table with a sparse gradient has no momentum, and one second moment for each row. Only its used rows then change.
    """

    def __init__(self, trained: nn.Module, rate: float, max_grad_norm: float = 10, momentum: float = 0.9) -> None:
        super().__init__()
        self._weights, self._rate, self._max_grad_norm = dict(trained.named_parameters()), rate, max_grad_norm
        self._adam = torch.optim.Adam(self._weights.values(), rate, (momentum, _DECAY), eps=_EPSILON, fused=True)
        self._row_moments: State = {}
        self.updates = 0

    def set_rate(self, rate: float) -> None:
        self._rate = self._adam.param_groups[0]["lr"] = rate

    def step(self, loss: Tensor) -> Tensor:
        """Returns the norm of the gradient, before it was clipped."""
        self._adam.zero_grad()
        loss.backward()
        sparse = {}
        for name, weights in self._weights.items():
            if weights.grad is not None and weights.grad.is_sparse:
                sparse[name], weights.grad = weights.grad.coalesce(), None
        clipped = [*self._weights.values(), *(_with_gradient(each.values()) for each in sparse.values())]
        norm = nn.utils.clip_grad_norm_(clipped, self._max_grad_norm, foreach=True)
        self._adam.step()
        self.updates += 1
        for name, gradient in sparse.items():
            self._step_rows(name, gradient.indices()[0], gradient.values())
        return norm

    def _step_rows(self, name: str, rows: Tensor, gradients: Tensor) -> None:
        table = self._weights[name].detach()
        moments = self._row_moments.get(name, torch.zeros(len(table))).to(table.device) * _DECAY
        self._row_moments[name] = moments.index_add_(0, rows, gradients.square().mean(dim=1), alpha=1 - _DECAY)
        sizes = (moments[rows] / (1 - _DECAY**self.updates)).sqrt() + _EPSILON
        table.index_add_(0, rows, gradients * (-self._rate / sizes[:, None]))

    def get_extra_state(self) -> State:
        names, moments = list(self._weights), self._adam.state_dict()["state"]
        flat = {f"{names[number]}.{kind}": value for number, each in moments.items() for kind, value in each.items()}
        flat |= {f"{name}.row_moments": value for name, value in self._row_moments.items()}
        return flat | {"updates": torch.tensor(self.updates)}

    def set_extra_state(self, state: State) -> None:
        self.updates = int(state["updates"])
        self._row_moments = {name: state[key] for name in self._weights if (key := f"{name}.row_moments") in state}
        moments = {
            number: {kind: state[f"{name}.{kind}"].clone() for kind in ("step", "exp_avg", "exp_avg_sq")}
            for number, name in enumerate(self._weights)
            if f"{name}.step" in state  # a weight that has had no gradient has none
        }
        self._adam.load_state_dict(self._adam.state_dict() | {"state": moments})
