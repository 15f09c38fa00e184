"""Real updates to field elements and back, with a scale for each segment."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from wayside.sharing.field import BLOCK, HALF, Elements, P, blocks, segment_slices
from wayside.sharing.kernel import kernel, reads, writes
from wayside.sharing.pads import Pad, new_seed

Reals = NDArray[np.float32]

NORM_SLACK = 1.5
"""An update passes with a norm up to this multiple of its bound, since a sketch only estimates the norm."""


def scale_for(bound: float, cohort: int) -> float:
    """The largest scale at which `cohort` accepted updates, each rounded up by one, cannot wrap."""
    return (HALF // cohort - 1) / (NORM_SLACK * bound)


def norms(update: Reals, sizes: Sequence[int]) -> list[float]:
    return [math.sqrt(_sum_of_squares(update[segment])) for segment in segment_slices(sizes)]


def encode(
    update: Reals,
    sizes: Sequence[int],
    scales: Sequence[float],
    out: Elements | None = None,
    dither: bytes | None = None,
) -> Elements:
    """Round stochastically, so that errors average out over a cohort. Scaled values must fit HALF."""
    out = np.empty(update.size, np.uint32) if out is None else out
    noise, words = Pad(dither or new_seed()), np.empty(min(BLOCK, update.size), np.uint32)
    for segment, scale in zip(segment_slices(sizes), scales, strict=True):
        for block in blocks(segment.start, segment.stop):
            _round(update[block], scale, noise.fill(words[: block.stop - block.start]), out[block])
    return out


def decode_mean(total: Elements, sizes: Sequence[int], scales: Sequence[float], cohort: int) -> Reals:
    out = np.empty(total.size, np.float32)
    for segment, scale in zip(segment_slices(sizes), scales, strict=True):
        _to_reals(total[segment], 1 / (scale * cohort), out[segment])
    return out


@kernel(reads("float32"))
def _sum_of_squares(values: Reals) -> float:
    total = 0.0
    for i in range(values.size):
        total += np.float64(values[i]) ** 2
    return total


@kernel(reads("float32"), "float64", reads("uint32"), writes("uint32"))
def _round(values: Reals, scale: float, noise: Elements, out: Elements) -> None:
    for i in range(values.size):
        rounded = np.int32(np.floor(values[i] * scale + noise[i] * (1 / P)))
        out[i] = rounded + P if rounded < 0 else rounded


@kernel(reads("uint32"), "float64", writes("float32"))
def _to_reals(elements: Elements, step: float, out: Reals) -> None:
    for i in range(elements.size):
        value = np.int64(elements[i])
        out[i] = (value - P if value > HALF else value) * step
