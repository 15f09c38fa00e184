"""Building blocks. Each is convolution, BatchNorm and ReLU, which runtimes fuse into one operation."""

from torch import Tensor, nn
from torch.nn import functional


class Conv(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1, groups: int = 1, relu: bool = True
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
        self.bn = nn.BatchNorm2d(outputs)
        self.relu = relu

    def forward(self, features: Tensor) -> Tensor:
        normed: Tensor = self.bn(self.conv(features))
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
