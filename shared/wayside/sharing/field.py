"""Arithmetic on vectors modulo the Mersenne prime 2^31 - 1."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from wayside.sharing.kernel import kernel, reads, writes

P = 2**31 - 1
HALF = P // 2
ELEMENT_BYTES = 4
BLOCK = 32_768
"""Values handled at a time: a block's pads, sums and sketch slots stay in the L2 cache."""

Elements = NDArray[np.uint32]
Unreduced = NDArray[np.uint64]

_P, _BITS = np.uint64(P), np.uint64(31)


def from_bytes(content: bytes | bytearray | memoryview) -> Elements:
    return np.frombuffer(content, dtype="<u4")


def to_signed(elements: Elements) -> NDArray[np.int64]:
    """The representatives in -HALF..HALF."""
    values = elements.astype(np.int64)
    return np.where(values > HALF, values - P, values)


def blocks(start: int, stop: int) -> Iterator[slice]:
    for first in range(start, stop, BLOCK):
        yield slice(first, min(first + BLOCK, stop))


def segment_slices(sizes: Sequence[int]) -> Iterator[slice]:
    """Where consecutive segments of these sizes lie in one vector."""
    start = 0
    for size in sizes:
        yield slice(start, start + size)
        start += size


@kernel("uint32", "uint32")
def folded_product(value: np.uint32, factor: int) -> np.uint64:
    """Congruent to the product and below 2^33, so 2^31 of them can be added before `drain`."""
    product = np.uint64(value) * np.uint64(factor)
    return (product & _P) + (product >> _BITS)


@kernel(writes("uint64"), reads("uint32"), "uint32")
def accumulate(total: Unreduced, values: Elements, factor: int) -> None:
    """total += factor * values."""
    for i in range(values.size):
        total[i] += folded_product(values[i], factor)


@kernel(writes("uint64"), writes("uint32"))
def drain(total: Unreduced, out: Elements) -> None:
    """Reduce the first `out.size` totals into `out`, and clear them for the next block."""
    for i in range(out.size):
        folded = (total[i] & _P) + (total[i] >> _BITS)
        folded = (folded & _P) + (folded >> _BITS)
        out[i] = folded - _P if folded >= _P else folded
        total[i] = 0


def combine(vectors: Sequence[Elements], factors: Sequence[int]) -> Elements:
    """The sum of factor * vector. Negative factors and words above P count by their residue."""
    if len({vector.size for vector in vectors}) != 1:
        raise ValueError("vectors of different lengths cannot be combined")
    out = np.empty(vectors[0].size, np.uint32)
    total = np.zeros(min(BLOCK, out.size), np.uint64)
    for block in blocks(0, out.size):
        for vector, factor in zip(vectors, factors, strict=True):
            accumulate(total, vector[block], factor % P)
        drain(total, out[block])
    return out


def lagrange_basis(x: int, one_at: int, zero_at: Sequence[int]) -> int:
    """The value at `x` of the lowest-degree polynomial that is 1 at `one_at` and 0 at each of `zero_at`."""
    numerator = denominator = 1
    for zero in zero_at:
        numerator *= x - zero
        denominator *= one_at - zero
    return numerator * pow(denominator, -1, P) % P
