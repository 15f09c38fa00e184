"""What a posterior is trained to minimise. Each objective gives a value whose gradient is the step."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from wayside.safety.bounds import kl_inverse_slopes
from wayside.safety.pacbayes.layers import Draw
from wayside.safety.pacbayes.network import StochasticNetwork

Objective = Callable[[StochasticNetwork, Tensor, Tensor, Tensor], Tensor]

_NODES, _WEIGHTS = (torch.from_numpy(array).float() for array in np.polynomial.hermite_e.hermegauss(24))
_PROBABILITY_FLOOR = 1e-5


def error_probability(mean: Tensor, variance: Tensor, labels: Tensor) -> Tensor:
    """The chance that independent Gaussian scores, (batch, classes), rank another class first.

    Exact for two classes; for more, a Gauss-Hermite integral over the true class's score.
    """
    true = labels[:, None]
    if mean.shape[1] == 2:
        margin = (mean.gather(1, 1 - true) - mean.gather(1, true))[:, 0]
        return _normal_cdf(margin / variance.sum(1).sqrt())
    std = variance.sqrt()
    true_scores = mean.gather(1, true) + std.gather(1, true) * _NODES
    beaten = _normal_cdf((true_scores[:, None] - mean[..., None]) / std[..., None]).clamp_min(1e-12)
    is_true = torch.arange(mean.shape[1]) == true
    all_beaten = beaten.log().masked_fill(is_true[..., None], 0).sum(1).clamp_min(-30).exp()
    return 1 - all_beaten @ (_WEIGHTS / _WEIGHTS.sum())


def _normal_cdf(z: Tensor) -> Tensor:
    # Further out the density is a subnormal float, which slows a CPU a hundredfold.
    return torch.erfc(z.clamp(-7, 7) / -math.sqrt(2)) / 2


class ConditionalGaussian:
    """The certificate itself, kl^-1(error, budget), with the last layer's noise integrated out."""

    def __init__(self) -> None:
        self._error: float | None = None

    def __call__(self, network: StochasticNetwork, inputs: Tensor, labels: Tensor, budget: Tensor) -> Tensor:
        error = error_probability(*network.score_moments(inputs), labels).mean()
        # kl^-1 is concave, so slopes taken at one batch's error would overweight the easy batches.
        self._error = error.item() if self._error is None else 0.95 * self._error + 0.05 * error.item()
        by_error, by_budget = kl_inverse_slopes(self._error, budget.item())
        return by_error * error + by_budget * budget


def surrogate(network: StochasticNetwork, inputs: Tensor, labels: Tensor, budget: Tensor) -> Tensor:
    """Standard PAC-Bayes training: the quadratic relaxation of the bound, on a bounded cross-entropy."""
    limit = -math.log(_PROBABILITY_FLOOR)
    loss = _cross_entropies(network, inputs, labels).clamp_max(limit).mean() / limit
    return ((loss + budget / 2).sqrt() + (budget / 2).sqrt()).square()


def warm_up(network: StochasticNetwork, inputs: Tensor, labels: Tensor, budget: Tensor) -> Tensor:
    """Variational inference, to start either method. From random weights the error rate is flat where a
    class is always missed and gives that class up, and the surrogate has a local minimum at the prior."""
    return _cross_entropies(network, inputs, labels).mean() + budget


def _cross_entropies(network: StochasticNetwork, inputs: Tensor, labels: Tensor) -> Tensor:
    return torch.nn.functional.cross_entropy(network(inputs, Draw.PER_BATCH), labels, reduction="none")
