"""Scores of a binary mask, from its confusion counts."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from wayside.perception.data.images import Mask


def _share(part: int, whole: int) -> float:
    return part / whole if whole else 0.0


class Confusion(NamedTuple):
    """Pixel counts. As in the benchmark, a score of 0/0 is 0."""

    hits: int = 0
    false: int = 0
    missed: int = 0
    background: int = 0

    @classmethod
    def between(cls, predicted: Mask, truth: Mask) -> "Confusion":
        hits, claimed, real = (int(np.count_nonzero(mask)) for mask in (predicted & truth, predicted, truth))
        return cls(hits, claimed - hits, real - hits, truth.size - claimed - real + hits)

    @classmethod
    def total(cls, parts: Iterable["Confusion"]) -> "Confusion":
        return cls(*map(sum, zip(*parts, strict=True)))

    @property
    def iou(self) -> float:
        return _share(self.hits, self.hits + self.false + self.missed)

    @property
    def mean_iou(self) -> float:
        """Of foreground and background."""
        return (self.iou + _share(self.background, self.background + self.false + self.missed)) / 2

    @property
    def recall(self) -> float:
        return _share(self.hits, self.hits + self.missed)

    @property
    def balanced_accuracy(self) -> float:
        return (self.recall + _share(self.background, self.background + self.false)) / 2
