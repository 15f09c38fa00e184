"""Training a prior on its own data, and a posterior on the bound."""

import math
from itertools import islice

import torch
from torch import Tensor, nn
from torch.nn import functional

from wayside.errors import InputError
from wayside.safety.bounds import complexity
from wayside.safety.pacbayes.examples import Examples
from wayside.safety.pacbayes.network import StochasticNetwork
from wayside.safety.pacbayes.objectives import Objective, warm_up
from wayside.safety.progress import Progress

_PRIOR_BATCH = 64
_POSTERIOR_BATCH = 125
_RATE = 2e-3
_SCALE_RATE = 0.02
# In prior standard deviations. Early gradients grow with the number of examples.
_MAX_STEP = 0.5
# The rest of training lets the posterior settle on the rounded prior.
_SHARE_WITH_FREE_SCALE = 0.6
_SHARE_OF_WARM_UP = 0.1


def train_prior(model: nn.Module, examples: Examples, steps: int, jitter: float, progress: Progress) -> None:
    """Ordinary training. `jitter` moves, turns and scales each image by up to that share of its size."""
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    model.train()
    for step, (inputs, labels) in enumerate(islice(examples.shuffled_batches(_PRIOR_BATCH), steps)):
        _set_rate(optimiser, 4e-3 * _schedule(step / steps))
        scores = model(_jittered(inputs, jitter) if jitter and inputs.ndim == 4 else inputs)
        optimiser.zero_grad()
        torch.autograd.backward(functional.cross_entropy(scores, labels, label_smoothing=0.05))
        optimiser.step()
        progress(step + 1, steps)
    model.eval()


def train_posterior(
    network: StochasticNetwork,
    examples: Examples,
    objective: Objective,
    steps: int,
    delta: float,
    progress: Progress,
) -> None:
    """SGD, not Adam: Adam jiggles the weights that do not matter, and the divergence charges for each."""
    count = len(examples)
    fixed_budget = complexity(network.prior_choice_nats, count, delta)
    posterior = [parameter for tensor in network.gaussians() for parameter in tensor.parameters()]
    optimiser = torch.optim.SGD(posterior, momentum=0.9)
    scale_optimiser = torch.optim.Adam([layer.log_scale for layer in network.layers], _SCALE_RATE)
    for step, (inputs, labels) in enumerate(islice(examples.shuffled_batches(_POSTERIOR_BATCH), steps)):
        if step == int(_SHARE_WITH_FREE_SCALE * steps):
            network.fix_prior()
        _set_rate(optimiser, _RATE * _schedule(step / steps))
        network.zero_grad()
        current = warm_up if step < _SHARE_OF_WARM_UP * steps else objective
        # Times `count`, the divergence has a curvature near 1 whatever the size of the data.
        value = count * current(network, inputs, labels, fixed_budget + network.divergence() / count)
        torch.autograd.backward(value)
        if not nn.utils.clip_grad_norm_(posterior, _MAX_STEP / _RATE).isfinite():
            raise InputError("training met a value that is not finite; check the model and its inputs")
        optimiser.step()
        scale_optimiser.step()
        progress(step + 1, steps)


def _schedule(progress: float) -> float:
    """A short warm-up, then a cosine down to nothing."""
    return min(1.0, 0.05 + 30 * progress) * (1 + math.cos(math.pi * progress)) / 2


def _set_rate(optimiser: torch.optim.Optimizer, rate: float) -> None:
    for group in optimiser.param_groups:
        group["lr"] = rate


def _jittered(images: Tensor, amount: float) -> Tensor:
    transforms = torch.eye(2, 3) + 2 * amount * (2 * torch.rand(len(images), 2, 3) - 1)
    grid = functional.affine_grid(transforms, list(images.shape), align_corners=False)
    return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
