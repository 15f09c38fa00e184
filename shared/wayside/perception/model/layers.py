"""Building blocks. Each is convolution, BatchNorm and ReLU, which runtimes fuse into one operation."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class FrozenStridedDepthwise(torch.autograd.Function):
    """The same gradient as torch's, as a forward convolution of the spread-out output gradient.

    oneDNN's own bfloat16 routine for this one case is over 20 times slower, an eighth of a training step.
    """

    @staticmethod
    def forward(context: Any, features: Tensor, filters: Tensor) -> Tensor:
        context.save_for_backward(filters)
        return functional.conv2d(features, filters, None, 2, filters.shape[-1] // 2, groups=len(filters))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (filters,) = context.saved_tensors
        batch, channels, height, width = gradient.shape
        spread = gradient.new_zeros(batch, 2 * height, 2 * width, channels).permute(0, 3, 1, 2)
        spread[:, :, ::2, ::2] = gradient
        return functional.conv2d(
            spread, filters.flip(2, 3), padding=filters.shape[-1] // 2, groups=channels
        ), None


class Conv(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1, groups: int = 1, relu: bool = True
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
        self.bn = nn.BatchNorm2d(outputs)
        self.relu = relu
        self.strided_depthwise = groups > 1 and stride == 2

    def forward(self, features: Tensor) -> Tensor:
        filters = self.conv.weight
        if self.strided_depthwise and features.requires_grad and not filters.requires_grad:
            features = FrozenStridedDepthwise.apply(features, filters.to(features.dtype))  # type: ignore[no-untyped-call]
        else:
            features = self.conv(features)
        normed: Tensor = self.bn(features)
        return normed.relu_() if self.relu else normed


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.second = Conv(width, width), Conv(width, width, relu=False)
        # A block that starts near the identity does not drown what a pretrained trunk knows.
        nn.init.constant_(self.second.bn.weight, 0.3)

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + self.second(self.first(features)), inplace=True)


class InvertedBottleneck(nn.Module):
    """MobileNetV4's block. A kernel of 0 leaves that depthwise convolution out."""

    def __init__(
        self, inputs: int, outputs: int, wide: int, start_kernel: int, mid_kernel: int, stride: int = 1
    ) -> None:
        super().__init__()
        self.dw_start = (
            Conv(inputs, inputs, start_kernel, groups=inputs, relu=False) if start_kernel else nn.Identity()
        )
        self.pw_exp = Conv(inputs, wide, 1)
        self.dw_mid = Conv(wide, wide, mid_kernel, stride, groups=wide) if mid_kernel else nn.Identity()
        self.pw_proj = Conv(wide, outputs, 1, relu=False)
        self.keeps_shape = stride == 1 and inputs == outputs

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.pw_proj(self.dw_mid(self.pw_exp(self.dw_start(features))))
        return features + change if self.keeps_shape else change
