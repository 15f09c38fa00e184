"""Dense and convolution layers whose weights are independent Gaussians.

The posterior is held in the prior's own units: mean = prior mean + prior std * shift, and
std = prior std * exp(log_spread). The divergence then depends on neither the prior's mean nor its std,
and one learning rate suits every layer.
"""

from collections.abc import Callable
from enum import Enum, auto

import torch
from torch import Tensor, nn
from torch.nn import functional

# A layer's prior std may be tuned on the bound's data, but only to one of these multiples of its
# starting value, fixed beforehand, so that a union bound can pay for the choice.
SCALE_CHOICES = 64
_SCALE_STEP = 0.25
_MAX_LOG_SCALE = _SCALE_STEP * (SCALE_CHOICES // 2 - 1)

Convolution = nn.Conv1d | nn.Conv2d | nn.Conv3d
_CONVOLVE: dict[int, Callable[..., Tensor]] = {
    1: functional.conv1d,
    2: functional.conv2d,
    3: functional.conv3d,
}


class Draw(Enum):
    MEAN = auto()
    # Cheap and unbiased, so good for training; but examples share it, so it never certifies.
    PER_BATCH = auto()
    PER_EXAMPLE = auto()


class GaussianTensor(nn.Module):
    prior_mean: Tensor

    def __init__(self, prior_mean: Tensor) -> None:
        super().__init__()
        self.register_buffer("prior_mean", prior_mean.detach().clone())
        self.shift = nn.Parameter(torch.zeros_like(prior_mean))
        self.log_spread = nn.Parameter(torch.zeros_like(prior_mean))

    def moments(self, prior_std: Tensor) -> tuple[Tensor, Tensor]:
        """The posterior's mean and standard deviation."""
        return self.prior_mean + prior_std * self.shift, prior_std * self.log_spread.exp()

    def divergence(self, dtype: torch.dtype) -> Tensor:
        shift, log_variance = self.shift.to(dtype), 2 * self.log_spread.to(dtype)
        return (shift.square() + log_variance.expm1() - log_variance).sum() / 2


class GaussianLayer(nn.Module):
    """The prior is centred on `layer`'s weights, with a std of `noise` times their root mean square."""

    base_std: Tensor

    def __init__(self, layer: nn.Linear | Convolution, noise: float) -> None:
        super().__init__()
        self.weights = GaussianTensor(layer.weight)
        self.biases = None if layer.bias is None else GaussianTensor(layer.bias)
        size = float(layer.weight.detach().square().mean().sqrt()) or layer.weight[0].numel() ** -0.5
        self.register_buffer("base_std", torch.tensor(noise * size))
        self.log_scale = nn.Parameter(torch.zeros(()), requires_grad=False)
        self.draw = Draw.MEAN

    @property
    def prior_std(self) -> Tensor:
        return self.base_std * self.log_scale.exp()

    def fix_scale(self) -> None:
        """Move the prior's std to the nearest allowed value, for good."""
        steps = (self.log_scale.detach().clamp(-_MAX_LOG_SCALE, _MAX_LOG_SCALE) / _SCALE_STEP).round()
        self.log_scale.requires_grad_(False).copy_(steps * _SCALE_STEP)
        self.log_scale.grad = None

    def sample(self, *copies: int) -> tuple[Tensor, Tensor | None]:
        """Weights and biases, with `copies` as leading dimensions of independent draws."""

        def draw(tensor: GaussianTensor) -> Tensor:
            mean, std = tensor.moments(self.prior_std)
            if self.draw is Draw.MEAN:
                return mean
            return torch.addcmul(mean, std, torch.randn(*copies, *mean.shape))

        return draw(self.weights), None if self.biases is None else draw(self.biases)


class GaussianLinear(GaussianLayer):
    def output_moments(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Given inputs (batch, in), the outputs are independent Gaussians: their mean and variance."""
        weight_mean, weight_std = self.weights.moments(self.prior_std)
        mean, variance = inputs @ weight_mean.T, inputs.square() @ weight_std.square().T
        if self.biases is not None:
            bias_mean, bias_std = self.biases.moments(self.prior_std)
            mean, variance = mean + bias_mean, variance + bias_std.square()
        return mean, variance.clamp_min(1e-20)

    def forward(self, inputs: Tensor) -> Tensor:
        if self.draw is not Draw.MEAN and inputs.ndim == 2:
            # Each weight meets an example once, so drawing the outputs is drawing the weights.
            mean, variance = self.output_moments(inputs)
            return mean + variance.sqrt() * torch.randn_like(mean)
        if self.draw is not Draw.PER_EXAMPLE:
            return functional.linear(inputs, *self.sample())
        weight, bias = self.sample(len(inputs))
        outputs = inputs.flatten(1, -2) @ weight.mT
        if bias is not None:
            outputs = outputs + bias[:, None]
        return outputs.reshape(*inputs.shape[:-1], -1)


class GaussianConvolution(GaussianLayer):
    def __init__(self, layer: Convolution, noise: float) -> None:
        super().__init__(layer, noise)
        self._convolve = _CONVOLVE[len(layer.kernel_size)]
        self._geometry = (layer.stride, layer.padding, layer.dilation)
        self._groups = layer.groups

    def forward(self, inputs: Tensor) -> Tensor:
        if self.draw is not Draw.PER_EXAMPLE:
            return self._convolve(inputs, *self.sample(), *self._geometry, self._groups)
        # A kernel is shared between positions, so its outputs are dependent and the kernel itself must
        # be drawn. The batch becomes one image in which every example is a group of channels.
        batch = len(inputs)
        weight, bias = self.sample(batch)
        outputs = self._convolve(
            inputs.flatten(0, 1)[None],
            weight.flatten(0, 1),
            None if bias is None else bias.flatten(),
            *self._geometry,
            self._groups * batch,
        )
        return outputs.reshape(batch, -1, *outputs.shape[2:])
