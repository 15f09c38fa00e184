"""Measuring a trained network, and turning the measurement into a bound."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor

from wayside.safety import bounds
from wayside.safety.pacbayes.examples import Examples
from wayside.safety.pacbayes.layers import Draw, GaussianConvolution
from wayside.safety.pacbayes.network import StochasticNetwork
from wayside.safety.progress import Progress, quiet

# Numbers drawn or read per batch: few enough to stay in the cache.
_BATCH_NUMBERS = 2**19


@dataclass(frozen=True)
class Certificate:
    """With probability `confidence`, the stochastic network's true error is at most `bound`."""

    sampled_error: float
    draws: int
    divergence: float
    prior_choice_nats: float
    examples: int
    delta: float
    monte_carlo_delta: float

    @property
    def bound(self) -> float:
        empirical = bounds.monte_carlo_bound(self.sampled_error, self.draws, self.monte_carlo_delta)
        budget = bounds.complexity(self.divergence + self.prior_choice_nats, self.examples, self.delta)
        return bounds.kl_inverse(empirical, budget)

    @property
    def confidence(self) -> float:
        return 1 - (self.delta + self.monte_carlo_delta)

    def describe(self) -> dict[str, Any]:
        return {"bound": self.bound, "confidence": self.confidence} | asdict(self)


@torch.no_grad()
def certify(
    network: StochasticNetwork,
    examples: Examples,
    *,
    draws: int,
    delta: float,
    monte_carlo_delta: float,
    progress: Progress = quiet,
) -> Certificate:
    """`examples` must be unseen by the prior. `draws` is rounded up to whole passes over them.

    Every example meets its own draw of every weight, so each is one independent trial. Drawing a
    network for a whole pass, as the published method does, costs a pass for each trial instead.
    """
    bounds.check_deltas(delta, monte_carlo_delta)
    network.fix_prior()
    rows = torch.cat([examples.one_row_each() for _ in range(math.ceil(draws / len(examples)))])
    mistakes = _mistakes(network, examples, rows, Draw.PER_EXAMPLE, progress)
    return Certificate(
        sampled_error=int(mistakes.sum()) / len(rows),
        draws=len(rows),
        divergence=float(network.divergence(torch.float64)),
        prior_choice_nats=network.prior_choice_nats,
        examples=len(examples),
        delta=delta,
        monte_carlo_delta=monte_carlo_delta,
    )


def measure_error(network: StochasticNetwork, examples: Examples, draw: Draw) -> float:
    rows = torch.arange(len(examples.labels))
    return examples.mean_loss(_mistakes(network, examples, rows, draw, quiet))


@torch.no_grad()
def _mistakes(
    network: StochasticNetwork, examples: Examples, rows: Tensor, draw: Draw, progress: Progress
) -> Tensor:
    kernels = [layer.weights.shift for layer in network.layers if isinstance(layer, GaussianConvolution)]
    size = max(2, _BATCH_NUMBERS // (examples.inputs[0].numel() + sum(map(torch.numel, kernels))))
    mistakes = torch.ones(len(rows), dtype=torch.bool)
    for start in range(0, len(rows), size):
        inputs, labels = examples.batch(rows[start : start + size])
        scores = network(inputs, draw)
        true = scores.gather(1, labels[:, None])
        # Right means strictly above every other class, so a tie or a NaN is a mistake.
        mistakes[start : start + size] = (scores < true).sum(1) != scores.shape[1] - 1
        progress(start + len(labels), len(rows))
    return mistakes
