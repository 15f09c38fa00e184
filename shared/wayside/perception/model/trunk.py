"""The part that all heads share: an encoder down to stride 32, and a pyramid back up to stride 4."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from wayside.perception.model.layers import Conv, InvertedBottleneck, Residual

STRIDES = (4, 8, 16)
_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def _nano_stages() -> list[nn.Module]:
    return [
        Conv(16, 32, stride=2),
        nn.Sequential(Conv(32, 48, stride=2), Conv(48, 48)),
        nn.Sequential(Conv(48, 64, stride=2), Residual(64)),
        nn.Sequential(Conv(64, 96, stride=2), Residual(96)),
    ]


def _base_stages() -> list[nn.Module]:
    """MobileNetV4-Conv-Small: dense down to stride 8, depthwise only where the maps are small."""
    block = InvertedBottleneck
    return [
        nn.Sequential(Conv(32, 32, stride=2), Conv(32, 32, 1)),
        nn.Sequential(Conv(32, 96, stride=2), Conv(96, 64, 1)),
        nn.Sequential(
            block(64, 96, 192, 5, 5, stride=2),
            *(block(96, 96, 192, 0, 3) for _ in range(4)),
            block(96, 96, 384, 3, 0),
        ),
        nn.Sequential(
            block(96, 128, 576, 3, 3, stride=2),
            block(128, 128, 512, 5, 5),
            block(128, 128, 512, 0, 5),
            block(128, 128, 384, 0, 5),
            block(128, 128, 512, 0, 3),
            block(128, 128, 512, 0, 3),
        ),
    ]


@dataclass(frozen=True)
class Shape:
    stem_width: int
    stages: Callable[[], list[nn.Module]]
    stage_widths: tuple[int, int, int, int]
    """At strides 4, 8, 16 and 32."""
    pyramid_widths: tuple[int, int, int]
    pyramid_blocks: tuple[int, int, int]
    """Residual blocks at each of `STRIDES`; 0 is one plain convolution."""
    lane_width: int
    """Enough weights for a segment of their own, so that a fleet can score the lane head apart."""


SHAPES = {
    "nano": Shape(16, _nano_stages, (32, 48, 64, 96), (16, 32, 64), (0, 0, 0), 64),
    "base": Shape(32, _base_stages, (32, 64, 96, 128), (32, 64, 128), (0, 2, 1), 32),
}


class Merge(nn.Module):
    """Adds the coarser level's meaning to the encoder's detail."""

    def __init__(self, detail: int, coarse: int, width: int, blocks: int) -> None:
        super().__init__()
        self.detail, self.coarse = Conv(detail, width, 1, relu=False), Conv(coarse, width, 1, relu=False)
        self.mix = nn.Sequential(
            *(Residual(width) for _ in range(blocks)) if blocks else [Conv(width, width)]
        )

    def forward(self, detail: Tensor, coarse: Tensor) -> Tensor:
        merged = self.detail(detail) + functional.interpolate(self.coarse(coarse), scale_factor=2.0)
        mixed: Tensor = self.mix(merged.relu_())
        return mixed


class Trunk(nn.Module):
    mean: Tensor
    inverse_std: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.register_buffer("mean", _per_channel(_IMAGENET_MEAN), persistent=False)
        self.register_buffer("inverse_std", 1 / _per_channel(_IMAGENET_STD), persistent=False)
        self.stem = Conv(3, shape.stem_width, stride=2)
        self.stages = nn.ModuleList(shape.stages())
        coarser = (*shape.pyramid_widths[1:], shape.stage_widths[-1])
        levels = zip(
            shape.stage_widths[:-1], coarser, shape.pyramid_widths, shape.pyramid_blocks, strict=True
        )
        self.merges = nn.ModuleList(Merge(*level) for level in levels)

    def forward(self, images: Tensor) -> list[Tensor]:
        """RGB (batch, 3, height, width) in 0..1 to one feature map for each of `STRIDES`."""
        features = self.stem((images - self.mean) * self.inverse_std)
        levels = []
        for stage in self.stages:
            features = stage(features)
            levels.append(features)
        for index in reversed(range(len(self.merges))):
            levels[index] = self.merges[index](levels[index], levels[index + 1])
        return levels[:-1]


def _per_channel(values: Sequence[float]) -> Tensor:
    return torch.tensor(values).view(1, -1, 1, 1)
