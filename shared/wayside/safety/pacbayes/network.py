"""An ordinary torch classifier turned into a stochastic one."""

import copy
import math
from collections import Counter
from typing import cast

import torch
from torch import Tensor, nn

from wayside.errors import InputError
from wayside.safety.pacbayes.layers import (
    SCALE_CHOICES,
    Draw,
    GaussianConvolution,
    GaussianLayer,
    GaussianLinear,
    GaussianTensor,
)


class StochasticNetwork(nn.Module):
    """A copy of `model` with Gaussian dense and convolution layers, starting at the prior.

    Everything else in it (normalisation, embeddings) is frozen and in evaluation mode: were it to move
    on the bound's data, the divergence would not pay for it. `probe` is a few inputs, used only to check
    that the model has the shape that the method needs.
    """

    def __init__(self, model: nn.Module, probe: Tensor, noise: float, *, tune_prior_std: bool = False):
        super().__init__()
        self.body = nn.Sequential(copy.deepcopy(model)).eval().requires_grad_(False)
        self.layers = _replace_layers(self.body, noise)
        self._last_index = self.layers.index(_find_last_layer(self.body, self.layers, probe))
        self.prior_choice_nats = len(self.layers) * math.log(SCALE_CHOICES) if tune_prior_std else 0.0
        for layer in self.layers:
            layer.log_scale.requires_grad_(tune_prior_std)

    def forward(self, inputs: Tensor, draw: Draw = Draw.PER_EXAMPLE) -> Tensor:
        """Class scores, (batch, classes): the output of the last dense layer."""
        features = self._features(inputs, draw)
        scores: Tensor = self._last(features)
        return scores

    def score_moments(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The scores' mean and variance, conditional on one draw of the hidden layers."""
        return self._last.output_moments(self._features(inputs, Draw.PER_BATCH))

    def divergence(self, dtype: torch.dtype = torch.float32) -> Tensor:
        """KL(posterior || prior) in nats."""
        return torch.stack([tensor.divergence(dtype) for tensor in self.gaussians()]).sum()

    def gaussians(self) -> list[GaussianTensor]:
        return [module for module in self.modules() if isinstance(module, GaussianTensor)]

    def fix_prior(self) -> None:
        for layer in self.layers:
            layer.fix_scale()

    @property
    def _last(self) -> GaussianLinear:
        return cast(GaussianLinear, self.layers[self._last_index])

    def _features(self, inputs: Tensor, draw: Draw) -> Tensor:
        for layer in self.layers:
            layer.draw = draw
        self.body.eval()
        seen: list[Tensor] = []
        with self._last.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0])):
            self.body(inputs)
        return seen[0]


def _replace_layers(body: nn.Module, noise: float) -> list[GaussianLayer]:
    """Subclasses stay as they are, frozen: their own forward may do anything."""
    replaced: dict[nn.Module, GaussianLayer] = {}
    for name, module in list(body.named_modules(remove_duplicate=False)):
        if type(module) not in (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d):
            continue
        if isinstance(module, nn.Linear):
            replaced.setdefault(module, GaussianLinear(module, noise))
        elif isinstance(module, nn.Conv1d | nn.Conv2d | nn.Conv3d):
            if module.padding_mode != "zeros":
                raise InputError(f"the model pads in {module.padding_mode!r} mode; only zeros are supported")
            replaced.setdefault(module, GaussianConvolution(module, noise))
        parent, _, child = name.rpartition(".")
        setattr(body.get_submodule(parent), child, replaced[module])
    return list(replaced.values())


@torch.no_grad()
def _find_last_layer(body: nn.Module, layers: list[GaussianLayer], probe: Tensor) -> GaussianLinear:
    calls: list[tuple[nn.Module, Tensor]] = []
    hooks = [
        layer.register_forward_hook(lambda module, _, output: calls.append((module, output.clone())))
        for layer in layers
    ]
    try:
        output = body(probe)
    except (RuntimeError, AttributeError) as error:
        raise InputError(f"the model fails on inputs of shape {tuple(probe.shape)}: {error}") from error
    for hook in hooks:
        hook.remove()

    last, scores = calls[-1] if calls else (None, probe)
    if not isinstance(last, GaussianLinear) or not _same_decision(scores, output):
        raise InputError("the model must end in a torch.nn.Linear that gives the class scores")
    if max(Counter(module for module, _ in calls).values()) > 1:
        raise InputError("the model uses one layer twice, which the per-example weight draws do not cover")
    # Two inputs that are surely different, whatever the probe holds, show any mixing across the batch.
    mixed = body(torch.cat([probe[:1], probe[:1] + 1]))[0]
    if any(len(result) != len(probe) for _, result in calls) or not torch.allclose(
        mixed, output[0], rtol=1e-3, atol=1e-4
    ):
        raise InputError("the model mixes the examples of a batch; each must be classified on its own")
    return last


def _same_decision(scores: Tensor, output: object) -> bool:
    return (
        isinstance(output, Tensor)
        and scores.ndim == 2
        and scores.shape == output.shape
        and any(
            torch.allclose(output, form, atol=1e-6)
            for form in (scores, scores.softmax(1), scores.log_softmax(1))
        )
    )
