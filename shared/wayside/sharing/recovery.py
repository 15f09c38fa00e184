"""The secret from any t shares; with more, a wrong share is detected or named."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from wayside.sharing.field import Elements, combine, lagrange_basis


class SharesDisagree(Exception):
    """The shares lie on no one polynomial, and there are too few to tell which is wrong."""


@dataclass(frozen=True)
class Recovered:
    secret: Elements = field(repr=False)
    wrong: tuple[int, ...]
    """The points whose shares were left out."""
    verified: bool
    """More than t shares agreed."""


def recover(shares: Mapping[int, Elements], threshold: int) -> Recovered:
    """Naming e wrong shares takes t + 2e in all; detecting one takes t + 1."""
    if len(shares) < threshold:
        raise ValueError(f"{len(shares)} shares are fewer than the threshold of {threshold}")
    for count in range((len(shares) - threshold) // 2 + 1):
        for wrong in itertools.combinations(sorted(shares), count):
            kept = [point for point in sorted(shares) if point not in wrong]
            basis, checks = {point: shares[point] for point in kept[:threshold]}, kept[threshold:]
            if all(np.array_equal(interpolate(basis, point), shares[point]) for point in checks):
                return Recovered(interpolate(basis, 0), wrong, verified=bool(checks))
    raise SharesDisagree


def interpolate(shares: Mapping[int, Elements], x: int) -> Elements:
    factors = [lagrange_basis(x, point, [other for other in shares if other != point]) for point in shares]
    return combine(list(shares.values()), factors)
