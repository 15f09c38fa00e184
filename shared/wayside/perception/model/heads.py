"""The three heads. They return raw outputs; `decode_boxes` turns the box head's into pixels."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from wayside.perception.model.layers import Conv
from wayside.perception.model.trunk import STRIDES

_LARGEST_LOG_SIZE = 6.0
_USUAL_CELLS = 4
"""A box's side, in cells of its level, when the raw output is 0."""


def _logit(probability: float) -> float:
    return math.log(probability / (1 - probability))


class Output(nn.Conv2d):
    """A head's last layer. It starts at the prior, so that the first steps are not spent finding it."""

    def __init__(self, inputs: int, biases: Sequence[float]) -> None:
        super().__init__(inputs, len(biases), 1)
        nn.init.normal_(self.weight, std=0.01)
        self.bias = nn.Parameter(torch.tensor(biases))


class BoxLevel(nn.Module):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.tower = Conv(width, width)
        self.output = Output(width, [0.0] * 4 + [_logit(0.003)] * classes)

    def forward(self, features: Tensor) -> Tensor:
        raw: Tensor = self.output(self.tower(features))
        return raw.flatten(2).transpose(1, 2)


class BoxHead(nn.Module):
    """Anchor-free. Its finest level has stride 4, since most vehicles in a road scene are tiny."""

    def __init__(self, widths: Sequence[int], classes: int) -> None:
        super().__init__()
        self.levels = nn.ModuleList(BoxLevel(width, classes) for width in widths)

    def forward(self, pyramid: Sequence[Tensor]) -> Tensor:
        """(batch, cells, 4 + classes): centre offset, log size, class logits."""
        return torch.cat([level(features) for level, features in zip(self.levels, pyramid, strict=True)], 1)


class MaskHead(nn.Module):
    """Each cell predicts a 4x4 patch: sharp edges with no convolution at high resolution."""

    PATCH = 4

    def __init__(self, inputs: int, width: int, prior: float) -> None:
        super().__init__()
        self.tower = Conv(inputs, width)
        self.output = Output(width, [_logit(prior)] * self.PATCH**2)

    def forward(self, features: Tensor) -> Tensor:
        return functional.pixel_shuffle(self.output(self.tower(features)), self.PATCH)


def cell_grid(height: int, width: int, device: torch.device) -> Tensor:
    """(cells, 3): the centre x, centre y and stride of every cell, in the box head's order."""
    levels = []
    for stride in STRIDES:
        rows, columns = (torch.arange(stride / 2, side, stride, device=device) for side in (height, width))
        y, x = torch.meshgrid(rows, columns, indexing="ij")
        levels.append(torch.stack([x, y, torch.full_like(x, stride)], -1).flatten(0, 1))
    return torch.cat(levels)


def decode_boxes(raw: Tensor, cells: Tensor) -> Tensor:
    """Raw (..., 4) at `cells` (..., 3) to corners in pixels."""
    stride = cells[..., 2:]
    centre = cells[..., :2] + raw[..., :2] * stride
    half = raw[..., 2:4].clamp(max=_LARGEST_LOG_SIZE).exp() * (stride * (_USUAL_CELLS / 2))
    return torch.cat([centre - half, centre + half], -1)
