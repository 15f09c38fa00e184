"""Lane targets and their losses, fitted into the perception model's training step."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from wayside.lanes.config import COLOUR_DISTANCE, COLOUR_RADIUS, LaneConfig
from wayside.lanes.curves import instance_map, rescaled
from wayside.lanes.frames import LaneFrame
from wayside.lanes.networks import HEAD, LaneModel
from wayside.perception.config import ModelConfig, Size
from wayside.perception.data.frame import Frame
from wayside.perception.data.images import Pixels, resize, size_of
from wayside.perception.data.shapes import Points
from wayside.perception.model.network import PerceptionModel
from wayside.perception.training.augment import Batch, View
from wayside.perception.training.cache import DEFAULT_CACHE_BYTES, Example, FrameCache
from wayside.perception.training.losses import Losses
from wayside.perception.training.trainer import Rates, Step, Trainer

_COLOUR_WEIGHT = 0.08
_OVERSAMPLING = 4
_STROKE = 2.5
"""In the network's pixels."""
_CODE_STEP, _MOST_LANES = 17, 15
"""Lanes' numbers lie this far apart in a byte, so that a pixel where warping blends two can be told."""


def line_targets(curves: Sequence[Points], size: Size) -> tuple[Pixels, Pixels]:
    """The number of the line at or near each pixel, and how much of the pixel a line covers, in 0..255."""
    # A margin round each line keeps its own pixels' numbers from blending with the background's.
    own, margins = (instance_map(curves, size, round(_STROKE * times)) for times in (1, 3))
    fine = Size(size.width * _OVERSAMPLING, size.height * _OVERSAMPLING)
    strokes = instance_map(
        [rescaled(each, size, fine) for each in curves], fine, round(_STROKE * _OVERSAMPLING)
    )
    return np.where(own, own, margins), resize((strokes > 0) * np.uint8(255), size)


class LaneCache(FrameCache):
    """An example's two masks are each pixel's lane code, and how much of it a line covers."""

    def __init__(self, frames: Sequence[Frame], config: LaneConfig, limit: int = DEFAULT_CACHE_BYTES) -> None:
        super().__init__(frames, ModelConfig(image_size=config.image_size), limit)

    def _decode(self, frame: Frame) -> Example:
        assert isinstance(frame, LaneFrame)
        sample, size = frame.load(), self._config.image_size
        curves = [rescaled(each, size_of(sample.image), size) for each in sample.curves[:_MOST_LANES]]
        numbers, cover = line_targets(curves, size)
        masks = np.dstack([numbers * np.uint8(_CODE_STEP), cover])
        return Example(resize(sample.image, size), masks, np.zeros((0, 4), np.float32), np.zeros(0, np.int64))


def lane_view(config: LaneConfig) -> View:
    """Whole frames, since a lane's colour depends on where it lies."""
    return View(config.image_size, zoom_spread=0.12, colour=0.7)


def colour_loss(colours: Tensor, lanes: Tensor) -> Tensor:
    """Draws each lane's pixels together and pushes lanes apart, so their order never matters.

    `colours` is (batch, channels, height, width), and `lanes` (batch, height, width) numbers from 1.
    This is the discriminative loss of De Brabandere et al., 2017.
    """
    batch, slots = len(lanes), _MOST_LANES + 1
    picture, row, column = lanes.nonzero(as_tuple=True)
    pixels, slot = colours[picture, :, row, column], picture * slots + lanes[picture, row, column]
    sizes = torch.bincount(slot, minlength=batch * slots)
    means = pixels.new_zeros(batch * slots, pixels.shape[1]).index_add(0, slot, pixels / sizes[slot, None])
    present = (sizes > 0).view(batch, slots)
    straying = functional.relu((pixels - means[slot]).norm(dim=1) - COLOUR_RADIUS).square()
    pull = (straying / sizes[slot]).sum() / present.sum().clamp(min=1)
    picture, first, second = (present[:, :, None] & present[:, None]).triu(1).nonzero(as_tuple=True)
    distances = (means[picture * slots + first] - means[picture * slots + second]).norm(dim=1)
    push = functional.relu(COLOUR_DISTANCE - distances).square().sum() / max(len(distances), 1)
    return pull + push


class LaneLosses(Losses):
    def forward(self, outputs: Mapping[str, Tensor], batch: Batch) -> dict[str, Tensor]:
        maps = outputs[HEAD].float()
        masks = batch.masks.to(maps.device)
        codes = masks[..., 0].long()
        lanes = codes // _CODE_STEP * ((codes % _CODE_STEP == 0) & (masks[..., 1] > 127))
        return {
            "mask": self.lanes(maps[:, :1], masks),
            "colours": _COLOUR_WEIGHT * colour_loss(maps[:, 1:], lanes),
        }


class LaneTrainer(Trainer):
    def __init__(self, model: LaneModel, cache: LaneCache, learning_rate: float) -> None:
        # Without a pretrained trunk, the step needs only what both models have.
        super().__init__(cast(PerceptionModel, model), cache, Rates(learning_rate, learning_rate * 0.4))
        self.losses = LaneLosses()

    def run(self, steps: Iterable[Step]) -> Iterator[dict[str, Tensor]]:
        def seeding_dropout() -> Iterator[Step]:
            for step in steps:
                torch.manual_seed(np.random.SeedSequence(step.seed).generate_state(1)[0])
                yield step

        return super().run(seeding_dropout())
