"""MNF-DQN (Touati et al., 2019): each input's weights share a factor, drawn through a normalising flow.

The bound on the divergence is that of Louizos and Welling (2017).
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, pad

from goexplore.agents.posteriors.variational import Drawn, GaussianLayer, Variational, noise_like

_FLOW_UNITS, _COUPLINGS = 16, 2
_FIRST_GATE = 2  # so that a new flow changes little
_FIRST_FACTOR_VARIANCE = 0.1


def log_density(points: Tensor, means: Tensor, log_variances: Tensor) -> Tensor:
    """Of independent Gaussians, without the constant, which cancels in the bound."""
    return -((points - means).square() / log_variances.exp() + log_variances).sum() / 2


class Coupling(nn.Module):
    """Half of the numbers stay, and decide how the others are drawn towards new values (RealNVP)."""

    moves: Tensor

    def __init__(self, size: int, parity: int) -> None:
        super().__init__()
        self.register_buffer("moves", (torch.arange(size) % 2 == parity).float())
        self.hidden, self.out = nn.Linear(size, _FLOW_UNITS), nn.Linear(_FLOW_UNITS, 2 * size)

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The new point, and the logarithm of the Jacobian's determinant."""
        towards, gates = self.out(self.hidden(points * (1 - self.moves)).tanh()).chunk(2)
        log_kept = self.moves * logsigmoid(gates + _FIRST_GATE)
        return towards.lerp(points, log_kept.exp()), log_kept.sum()


class Flow(nn.ModuleList):
    def __init__(self, size: int) -> None:
        super().__init__(Coupling(size, number % 2) for number in range(_COUPLINGS))

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        log_determinant = points.new_zeros(())
        for coupling in self:
            points, change = coupling(points)
            log_determinant = log_determinant + change
        return points, log_determinant


class FlowLayer(GaussianLayer):
    FIRST_SPREAD = -9.0

    def __init__(self, inputs: int, outputs: int, prior_variance: float) -> None:
        super().__init__(inputs, outputs, prior_variance)
        self.factor_means = nn.Parameter(2 * torch.randn(inputs) / inputs**0.5)  # at first the noise outweighs them
        self.factor_log_variances = nn.Parameter(torch.full((inputs,), math.log(_FIRST_FACTOR_VARIANCE)))
        self.flow, self.auxiliary_flow = Flow(inputs), Flow(inputs)
        self.auxiliary = nn.Parameter(torch.randn(3, inputs) / inputs**0.5)  # the paper's c, b₁ and b₂

    def typical(self) -> Tensor:
        return self._scaled(self.flow(self.factor_means)[0])

    def sample(self, generator: torch.Generator, is_scored: bool) -> Drawn:
        """The divergence is KL(q(W | z), prior) + log q(z) - log r(z | W), for the factors z."""
        start = self.factor_means + (self.factor_log_variances / 2).exp() * noise_like(self.factor_means, generator)
        factors, log_determinant = self.flow(start)
        weights, divergence = drawn = self._around(self._scaled(factors), generator, is_scored)
        if not is_scored:
            return drawn
        log_q = log_density(start, self.factor_means, self.factor_log_variances) - log_determinant
        return Drawn(weights, divergence + log_q - self._log_r(factors, weights[:-1]))

    def _scaled(self, factors: Tensor) -> Tensor:
        return self.means * pad(factors, (0, 1), value=1)[:, None]

    def _log_r(self, factors: Tensor, weights: Tensor) -> Tensor:
        reading, to_means, to_log_variances = self.auxiliary
        summary, (end, log_determinant) = (reading @ weights).tanh().mean(), self.auxiliary_flow(factors)
        return log_density(end, to_means * summary, to_log_variances * summary) + log_determinant  # type: ignore[no-any-return]


class MnfQNetwork(Variational):
    LAYER = FlowLayer
