"""Adam as a module, so that its moments are saved with whatever owns it."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor, nn

State = dict[str, Tensor]


class Descent(nn.Module):
    def __init__(
        self, parameters: Iterable[nn.Parameter], rate: float, largest_gradient: float = 10, momentum: float = 0.9
    ) -> None:
        super().__init__()
        self._weights, self._largest_gradient = list(parameters), largest_gradient
        self._adam = torch.optim.Adam(self._weights, rate, (momentum, 0.999), eps=1e-5, fused=True)
        self.updates = 0

    def step(self, loss: Tensor) -> None:
        self._adam.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self._weights, self._largest_gradient, foreach=True)
        self._adam.step()
        self.updates += 1

    def get_extra_state(self) -> State:
        moments = self._adam.state_dict()["state"]
        flat = {f"{number}.{name}": value for number, each in moments.items() for name, value in each.items()}
        return flat | {"updates": torch.tensor(self.updates)}

    def set_extra_state(self, state: State) -> None:
        self.updates = int(state["updates"])
        moments: defaultdict[int, State] = defaultdict(dict)
        for key in state.keys() - {"updates"}:
            number, name = key.split(".")
            moments[int(number)][name] = state[key].clone()
        self._adam.load_state_dict(self._adam.state_dict() | {"state": moments})
