"""Adam as a module, so that its moments are saved with whatever owns it."""

import torch
from torch import Tensor, nn

State = dict[str, Tensor]


class Optimizer(nn.Module):
    """A moment is saved under its weight's name, so a checkpoint does not depend on the order of the layers."""

    def __init__(self, trained: nn.Module, rate: float, max_grad_norm: float = 10, momentum: float = 0.9) -> None:
        super().__init__()
        self._weights, self._max_grad_norm = dict(trained.named_parameters()), max_grad_norm
        self._adam = torch.optim.Adam(self._weights.values(), rate, (momentum, 0.999), eps=1e-5, fused=True)
        self.updates = 0

    def step(self, loss: Tensor) -> Tensor:
        """Returns the norm of the gradient, before it was clipped."""
        self._adam.zero_grad()
        loss.backward()
        norm = nn.utils.clip_grad_norm_(self._weights.values(), self._max_grad_norm, foreach=True)
        self._adam.step()
        self.updates += 1
        return norm

    def get_extra_state(self) -> State:
        names, moments = list(self._weights), self._adam.state_dict()["state"]
        flat = {f"{names[number]}.{kind}": value for number, each in moments.items() for kind, value in each.items()}
        return flat | {"updates": torch.tensor(self.updates)}

    def set_extra_state(self, state: State) -> None:
        self.updates = int(state["updates"])
        moments = {
            number: {kind: state[f"{name}.{kind}"].clone() for kind in ("step", "exp_avg", "exp_avg_sq")}
            for number, name in enumerate(self._weights)
            if f"{name}.step" in state  # a weight that has had no gradient has none
        }
        self._adam.load_state_dict(self._adam.state_dict() | {"state": moments})
