"""The posterior covariance of a linear regression, which Bayesian DQN and RLSVI share."""

import torch
from torch import Tensor

from archive.errors import GoExploreError


def covariance_root(gram: Tensor, prior_variance: float, noise_variance: float) -> Tensor:
    """From ΦᵀΦ, float64 [..., features, features], an R for which RRᵀ is (ΦᵀΦ / noise + I / prior)⁻¹."""
    identity = torch.eye(gram.shape[-1], dtype=torch.float64)
    lower, failures = torch.linalg.cholesky_ex(gram / noise_variance + identity / prior_variance)
    if failures.any() and gram.isfinite().all():  # otherwise training has diverged, which the agent reports
        raise GoExploreError(
            "The regression's prior is lost in rounding errors. "
            "Start again with a lower prior_variance or a higher noise_variance."
        )
    return torch.linalg.solve_triangular(lower.mT, identity, upper=True)  # type: ignore[no-any-return]
