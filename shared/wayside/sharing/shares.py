"""Shamir shares from one upload, by share conversion (Cramer, Damgård and Ishai, TCC 2005).

There is one pad r_A for each set A of t - 1 RSUs, and its seed goes to every RSU outside A. The vehicle
uploads c = x - sum(r_A). With g_A(0) = 1 and g_A = 0 on A, f = c + sum(r_A * g_A) has degree t - 1 and
f(0) = x, and RSU j can compute f(j) because the pads that it lacks vanish at j.
"""

import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from wayside.sharing.field import BLOCK, Elements, accumulate, blocks, drain, lagrange_basis
from wayside.sharing.pads import Pad


class Body(Protocol):
    """An upload's masked values, read in order: an open file or a `BytesIO`."""

    def readinto(self, buffer: memoryview, /) -> int | None: ...


@dataclass(frozen=True)
class Scheme:
    """t of J sharing. RSUs are the points 1..J; seeds are numbered by their set, in lexicographic order."""

    threshold: int
    rsus: int

    @functools.cached_property
    def sets(self) -> list[tuple[int, ...]]:
        return list(itertools.combinations(range(1, self.rsus + 1), self.threshold - 1))

    def seeds_of(self, point: int) -> list[int]:
        return [number for number, members in enumerate(self.sets) if point not in members]

    def factor(self, seed: int, point: int) -> int:
        return lagrange_basis(point, one_at=0, zero_at=self.sets[seed])


class Workspace:
    """Scratch for one block, reused so that it stays in cache."""

    def __init__(self, size: int) -> None:
        self.total = np.zeros(min(size, BLOCK), np.uint64)
        self.words = np.empty(min(size, BLOCK), np.uint32)

    def add_pads(self, values: Elements, pads: Sequence[tuple[Pad, int]]) -> None:
        """values += the sum of factor * pad, in place."""
        accumulate(self.total, values, 1)
        words = self.words[: values.size]
        for pad, factor in pads:
            pad.add_to(self.total, factor, words)
        drain(self.total, values)


def mask(values: Elements, seeds: Sequence[bytes]) -> None:
    """Turn x into c, in place."""
    pads, words = list(map(Pad, seeds)), np.empty(min(values.size, BLOCK), np.uint32)
    for block in blocks(0, values.size):
        part, scratch = values[block], words[: block.stop - block.start]
        for pad in pads:
            pad.subtract_from(part, scratch)


def unmask(masked: Elements, seeds: Sequence[bytes]) -> Elements:
    """x from c, for one who holds every seed."""
    values, pads, workspace = masked.copy(), [(Pad(seed), 1) for seed in seeds], Workspace(masked.size)
    for block in blocks(0, values.size):
        workspace.add_pads(values[block], pads)
    return values


class ShareReader:
    """One RSU's share f(j) of one upload, a block at a time."""

    def __init__(self, scheme: Scheme, point: int, seeds: Mapping[int, bytes], body: Body) -> None:
        self._pads = [(Pad(seeds[seed]), scheme.factor(seed, point)) for seed in scheme.seeds_of(point)]
        self._body = body

    def fill(self, out: Elements, workspace: Workspace) -> None:
        if self._body.readinto(out.data.cast("B")) != out.nbytes:
            raise EOFError("an upload is shorter than the model")
        workspace.add_pads(out, self._pads)
