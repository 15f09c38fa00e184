"""Count sketches over the field. They are linear, so the sketch of a share is a share of the sketch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from blake3 import blake3
from numpy.typing import NDArray

from wayside.sharing.field import BLOCK, Elements, P, Unreduced, blocks, segment_slices, to_signed
from wayside.sharing.kernel import kernel, reads, writes
from wayside.sharing.pads import Pad

MIN_ROWS = 3
MIN_BUCKETS = 32
MAX_NUMBERS = 1024
VALUES_PER_NUMBER = 100
"""A sketch holds at most 1 % as many numbers as its segment."""
MIN_SEGMENT = MIN_ROWS * MIN_BUCKETS * VALUES_PER_NUMBER


@dataclass(frozen=True)
class SketchShape:
    """A segment of `size` values, and its sketch."""

    size: int
    rows: int
    buckets: int

    @property
    def numbers(self) -> int:
        return self.rows * self.buckets


def most_numbers(size: int) -> int:
    return min(MAX_NUMBERS, size // VALUES_PER_NUMBER)


class Sketcher:
    """Every row draws each coordinate's bucket and sign from the key.

    A coordinate's slot in a tally is 2 * bucket + sign, so adding a value needs no branch or product.
    """

    def __init__(self, key: bytes, shapes: Sequence[SketchShape]) -> None:
        self._seed = blake3(key, derive_key_context="wayside 1 sketch").digest()
        self._shapes = shapes

    def new_tally(self) -> Unreduced:
        return np.zeros(2 * sum(shape.numbers for shape in self._shapes), np.uint64)

    def slots(self) -> Iterator[tuple[slice, Elements]]:
        """Each block of the vector with its slots, shaped (rows, values), valid until the next block."""
        first_slot = 0
        segments = segment_slices([shape.size for shape in self._shapes])
        for number, (segment, shape) in enumerate(zip(segments, self._shapes, strict=True)):
            pads = [Pad(blake3(bytes([number, row]), key=self._seed).digest()) for row in range(shape.rows)]
            scratch = np.empty(shape.rows * min(BLOCK, shape.size), np.uint32)
            for block in blocks(segment.start, segment.stop):
                slots = scratch[: shape.rows * (block.stop - block.start)].reshape(shape.rows, -1)
                for row, pad in enumerate(pads):
                    _to_slots(pad.fill(slots[row]), first_slot + 2 * row * shape.buckets, 2 * shape.buckets)
                yield block, slots
            first_slot += 2 * shape.numbers

    def sketch(self, values: Elements) -> Elements:
        tally = self.new_tally()
        for block, slots in self.slots():
            scatter(tally, slots, values[block])
        return finish(tally)


def finish(tally: Unreduced) -> Elements:
    signed = (tally % P).astype(np.int64)
    return ((signed[0::2] - signed[1::2]) % P).astype(np.uint32)


def to_points(
    sketch: Elements, shapes: Sequence[SketchShape], scales: Sequence[float]
) -> list[NDArray[np.float64]]:
    """A point for each segment. Lengths and angles of points estimate those of the segments.

    That takes the mean over rows, not the median: garbage in any row must show.
    """
    values = to_signed(sketch).astype(np.float64)  # Squares of garbage overflow int64.
    parts = segment_slices([shape.numbers for shape in shapes])
    return [
        values[part] / (np.sqrt(shape.rows) * scale)
        for part, shape, scale in zip(parts, shapes, scales, strict=True)
    ]


@kernel(writes("uint32"), "uint32", "uint32")
def _to_slots(elements: Elements, first: int, count: int) -> None:
    for i in range(elements.size):
        elements[i] = first + ((np.uint64(elements[i]) * np.uint64(count)) >> np.uint64(31))


@kernel(writes("uint64"), reads("uint32", 2), reads("uint32"))
def scatter(tally: Unreduced, slots: NDArray[np.uint32], values: Elements) -> None:
    first, second, third = slots[0], slots[1], slots[2]
    for i in range(values.size):  # The rows that every sketch has share one pass.
        value = values[i]
        tally[first[i]] += value
        tally[second[i]] += value
        tally[third[i]] += value
    for row in range(MIN_ROWS, slots.shape[0]):
        row_slots = slots[row]
        for i in range(values.size):
            tally[row_slots[i]] += values[i]
