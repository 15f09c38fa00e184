"""Labelled inputs, grouped into the independent examples that a bound may count."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor


@dataclass(frozen=True)
class Examples:
    """Rows that share a number in `groups` (frames of a drive, copies of an image) are one example,
    whose loss is their mean loss. Bytes in `inputs` stand for values from 0 to 1."""

    inputs: Tensor
    labels: Tensor
    groups: Tensor

    @classmethod
    def independent(cls, inputs: Tensor, labels: Tensor) -> "Examples":
        return cls(inputs, labels, torch.arange(len(labels)))

    def __len__(self) -> int:
        return len(self._sizes)

    def batch(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        inputs = self.inputs[rows].contiguous()
        return inputs / 255 if inputs.dtype == torch.uint8 else inputs, self.labels[rows]

    def one_row_each(self) -> Tensor:
        """A random row of every example: its loss is an unbiased draw of the example's."""
        offsets = (torch.rand(len(self), dtype=torch.float64) * self._sizes).long()
        return self._rows_by_example[self._sizes.cumsum(0) - self._sizes + offsets]

    def shuffled_batches(self, size: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Endless epochs of equal batches."""
        size = min(size, len(self))
        while True:
            rows = self.one_row_each()[torch.randperm(len(self))]
            for start in range(0, len(rows) - size + 1, size):
                yield self.batch(rows[start : start + size])

    def split(self, fraction: float) -> tuple["Examples", "Examples"]:
        """A random `fraction` of the examples, and the rest. No example is cut in two."""
        chosen = (torch.randperm(len(self)) < round(fraction * len(self)))[self._example_of_row]
        return self.select(chosen), self.select(~chosen)

    def select(self, rows: Tensor) -> "Examples":
        return Examples(self.inputs[rows], self.labels[rows], self.groups[rows])

    def mean_loss(self, row_losses: Tensor) -> float:
        return min(1.0, float((row_losses.double() / self._sizes[self._example_of_row]).sum()) / len(self))

    @cached_property
    def _example_of_row(self) -> Tensor:
        inverse: Tensor = torch.unique(self.groups, return_inverse=True)[1]
        return inverse

    @cached_property
    def _sizes(self) -> Tensor:
        return self._example_of_row.bincount()

    @cached_property
    def _rows_by_example(self) -> Tensor:
        return self._example_of_row.argsort(stable=True)
