"""Frames decoded once, at the size that the model sees."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from wayside.perception.config import ModelConfig
from wayside.perception.data.frame import Floats, Frame, Indices, scoring_size
from wayside.perception.data.images import Pixels, resize, resize_mask, size_of

DEFAULT_CACHE_BYTES = 4 << 30


@dataclass(frozen=True)
class Example:
    image: Pixels
    masks: Pixels
    """(height, width, 2): how much of each pixel is drivable and is lane, in 0..255."""
    corners: Floats
    classes: Indices


class FrameCache:
    """Keeps the frames that fit in `limit` bytes, and decodes the others each time."""

    def __init__(
        self, frames: Sequence[Frame], config: ModelConfig, limit: int = DEFAULT_CACHE_BYTES
    ) -> None:
        self.frames, self._config, self._room = frames, config, limit
        self._examples: dict[int, Example] = {}
        self.labelled_for: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for index, frame in enumerate(frames):
            self.labelled_for[frame.tasks].append(index)

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, index: int) -> Example:
        if index in self._examples:
            return self._examples[index]
        example = self._decode(self.frames[index])
        if (cost := example.image.nbytes + example.masks.nbytes) <= self._room:
            self._examples[index] = example
            self._room -= cost
        return example

    def _decode(self, frame: Frame) -> Example:
        sample = frame.load()
        original = size_of(sample.image)
        size = original.fitted_into(self._config.image_size)
        masks = np.zeros((size.height, size.width, 2), np.uint8)
        for channel, mask in enumerate((sample.drivable, sample.lanes)):
            if mask is not None:
                # By way of the scoring size, so that lanes are learnt as wide as they are scored.
                scored = resize_mask(mask, max(scoring_size(original), size))
                masks[..., channel] = resize(scored * np.uint8(255), size)
        corners, classes = np.zeros((0, 4), np.float32), np.zeros(0, np.int64)
        if sample.boxes is not None:
            corners, classes = sample.boxes.of_classes(self._config.classes)
        return Example(resize(sample.image, size), masks, corners * (size.width / original.width), classes)
