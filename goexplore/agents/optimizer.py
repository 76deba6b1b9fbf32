"""Adam as a module, so that its moments are saved with whatever owns it."""

import torch
from torch import Tensor, nn
from torch.optim.adam import adam  # The class `Adam` would import torch's compiler, which takes a second.

State = dict[str, Tensor]

_BETA_2 = 0.999
_EPSILON = 1e-5


class Optimizer(nn.Module):
    """A moment is saved under its weight's name, so a checkpoint does not depend on the order of the layers.

    A table with a sparse gradient has no momentum, and one second moment for each row. Only its used rows then change.
    """

    def __init__(self, trained: nn.Module, rate: float, max_grad_norm: float = 10, momentum: float = 0.9) -> None:
        super().__init__()
        self._weights = dict(trained.named_parameters())
        self._max_grad_norm = max_grad_norm
        self._momentum = momentum
        self._moments: State = {}  # by WEIGHT.KIND, from that weight's first gradient on
        self.rate = rate
        self.updates = 0

    def step(self, loss: Tensor) -> Tensor:
        """Returns the norm of the gradient, before it was clipped."""
        for weights in self._weights.values():
            weights.grad = None
        loss.backward()
        found = {name: weights.grad for name, weights in self._weights.items() if weights.grad is not None}
        dense = {name: gradient for name, gradient in found.items() if not gradient.is_sparse}
        sparse = {name: gradient.coalesce() for name, gradient in found.items() if gradient.is_sparse}

        gradients = [*dense.values(), *map(Tensor.values, sparse.values())]
        norm: Tensor = torch.stack(torch._foreach_norm(gradients)).norm()
        torch._foreach_mul_(gradients, (self._max_grad_norm / (norm + 1e-6)).clamp(max=1))

        self.updates += 1
        self._step_dense(dense)
        for name, gradient in sparse.items():
            self._step_rows(name, gradient.indices()[0], gradient.values())
        return norm

    @torch.no_grad()
    def _step_dense(self, gradients: State) -> None:
        adam(
            params=[self._weights[name] for name in gradients],
            grads=list(gradients.values()),
            exp_avgs=[self._moment(name, "exp_avg") for name in gradients],
            exp_avg_sqs=[self._moment(name, "exp_avg_sq") for name in gradients],
            state_steps=[self._moment(name, "step", dimensions=0) for name in gradients],
            max_exp_avg_sqs=[],
            lr=self.rate,
            beta1=self._momentum,
            beta2=_BETA_2,
            eps=_EPSILON,
            weight_decay=0,
            amsgrad=False,
            maximize=False,
            fused=True,
        )

    def _step_rows(self, name: str, rows: Tensor, gradients: Tensor) -> None:
        moments = self._moment(name, "row_moments", dimensions=1).mul_(_BETA_2)
        moments.index_add_(0, rows, gradients.square().mean(dim=1), alpha=1 - _BETA_2)
        sizes = (moments[rows] / (1 - _BETA_2**self.updates)).sqrt() + _EPSILON
        self._weights[name].detach().index_add_(0, rows, gradients * (-self.rate / sizes[:, None]))

    def _moment(self, name: str, kind: str, dimensions: int | None = None) -> Tensor:
        """It has the shape of the weight's first `dimensions`, or of them all."""
        key = f"{name}.{kind}"
        if key not in self._moments:
            weights = self._weights[name]
            self._moments[key] = weights.new_zeros(weights.shape[:dimensions])
        return self._moments[key]

    def get_extra_state(self) -> State:
        return self._moments | {"updates": torch.tensor(self.updates)}

    def set_extra_state(self, state: State) -> None:
        self.updates = int(state["updates"])
        self._moments = {
            key: moment.to(self._weights[key.rpartition(".")[0]].device, copy=True)
            for key, moment in state.items()
            if key != "updates"
        }
