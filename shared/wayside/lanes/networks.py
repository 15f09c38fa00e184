"""DSNet, and the SegNet that it rebuilds from dense blocks."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from wayside.checkpoint import Checkpoint
from wayside.lanes.config import COLOURS, LaneConfig
from wayside.perception.model.layers import Conv
from wayside.perception.model.store import load_weights

HEAD = "lanes"
_INPUTS = 5
_SEGNET_DEPTHS, _SEGNET_WIDTHS = (2, 2, 3, 3, 3), (64, 128, 256, 512, 512)
# Three poolings, not five: each one more loses thin lines, and slows learning.
_DSNET_DEPTHS, _DSNET_WIDTHS, _GROWTH = (1, 2, 5), (16, 32, 64), (16, 16, 32)
_DROPOUT = 0.02
_LANE_PRIOR_LOGIT = -3.5

Stages = tuple[list[nn.Module], list[nn.Module], int]
"""The encoder's stages, the decoder's in the order that they run, and the channels that come out."""


class NormedFirst(Conv):
    """The paper's layer: BatchNorm, ReLU, convolution and dropout."""

    def __init__(self, inputs: int, outputs: int, kernel: int, relu: bool = True) -> None:
        super().__init__(inputs, outputs, kernel, relu=relu)
        self.bn = nn.BatchNorm2d(inputs)

    def forward(self, features: Tensor) -> Tensor:
        normed = self.bn(features)
        return functional.dropout2d(
            self.conv(normed.relu_() if self.relu else normed), _DROPOUT, self.training
        )


class DenseBlock(nn.ModuleList):
    """Each layer reads the block's input and all that the layers before it made."""

    def __init__(self, inputs: int, growth: int, depth: int, relu: bool) -> None:
        super().__init__(NormedFirst(inputs + layer * growth, growth, 3, relu) for layer in range(depth))
        self.outputs = inputs + depth * growth

    def forward(self, features: Tensor) -> Tensor:
        for layer in self:
            features = torch.cat([features, layer(features)], 1)
        return features


def _dense_stages() -> Stages:
    """A 1x1 transition ends each stage, since unpooling needs as many channels as were pooled."""
    encoder, decoder = [], []
    widths = pairwise((_DSNET_WIDTHS[0], *_DSNET_WIDTHS))
    for (narrow, wide), growth, depth in zip(widths, _GROWTH, _DSNET_DEPTHS, strict=True):
        down, up = DenseBlock(narrow, growth, depth, relu=True), DenseBlock(wide, growth, depth, relu=False)
        encoder.append(nn.Sequential(down, NormedFirst(down.outputs, wide, 1)))
        decoder.append(nn.Sequential(up, NormedFirst(up.outputs, narrow, 1)))
    encoder[0].insert(0, nn.Conv2d(_INPUTS, _DSNET_WIDTHS[0], 3, padding=1, bias=False))
    decoder[0].extend(nn.Sequential(nn.BatchNorm2d(_DSNET_WIDTHS[0]), nn.ReLU(inplace=True)))
    return [*encoder], [*reversed(decoder)], _DSNET_WIDTHS[0]


def _plain_stages() -> Stages:
    def chain(widths: Sequence[int]) -> nn.Module:
        return nn.Sequential(*(Conv(*pair) for pair in pairwise(widths)))

    stages = list(zip(pairwise((_INPUTS, *_SEGNET_WIDTHS)), _SEGNET_DEPTHS, strict=True))
    encoder = [chain([narrow, *[wide] * depth]) for (narrow, wide), depth in stages]
    decoder = [chain([*[wide] * depth, narrow]) for (narrow, wide), depth in stages[:0:-1]]
    # The output layer is the decoder's thirteenth.
    return encoder, [*decoder, chain([_SEGNET_WIDTHS[0]] * 2)], _SEGNET_WIDTHS[0]


class LaneModel(nn.Module):
    """Nothing passes from the encoder's stages to the decoder's but where each maximum lay."""

    def __init__(self, config: LaneConfig) -> None:
        super().__init__()
        self.config = config
        encoder, decoder, width = _dense_stages() if config.network == "dsnet" else _plain_stages()
        self.encoder, self.decoder = nn.ModuleList(encoder), nn.ModuleList(decoder)
        self.output = nn.Conv2d(width, 1 + COLOURS, 3, padding=1)
        assert self.output.bias is not None
        nn.init.constant_(self.output.bias[:1], _LANE_PRIOR_LOGIT)

    def forward(self, images: Tensor, heads: Collection[str] = (HEAD,)) -> dict[str, Tensor]:
        """RGB (batch, 3, height, width) in 0..1 to (batch, 4, height, width): a lane logit and a colour."""
        features, maxima = _with_places(images), []
        for stage in self.encoder:
            features, indices = functional.max_pool2d(stage(features), 2, return_indices=True)
            maxima.append(indices)
        for stage in self.decoder:
            features = stage(_unpool(features, maxima.pop()))
        return dict.fromkeys(heads, self.output(features))


def _unpool(features: Tensor, indices: Tensor) -> Tensor:
    # Autocast would widen this one operation, and every concatenation after it, to float32.
    with torch.autocast(features.device.type, enabled=False):
        return functional.max_unpool2d(features, indices, (2, 2))


def _with_places(images: Tensor) -> Tensor:
    """Two lanes look alike, so each pixel is also told where it is."""
    batch, _, height, width = images.shape
    sides = (torch.linspace(-1, 1, side, device=images.device) for side in (width, height))
    places = torch.stack(torch.meshgrid(*sides, indexing="xy")).expand(batch, -1, -1, -1)
    return torch.cat([images * 4 - 1.6, places], 1).contiguous(memory_format=torch.channels_last)


def build_lane_model(config: LaneConfig, seed: int = 0) -> LaneModel:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return LaneModel(config)


def load_lane_model(path: Path) -> LaneModel:
    """On the CPU, in evaluation mode."""
    checkpoint = Checkpoint.load(path)
    model = build_lane_model(LaneConfig.from_json(checkpoint.config, path))
    load_weights(model, checkpoint, path)
    return model.eval()
