"""The norm check, and the bounds that it checks against."""

import math
import statistics
from collections.abc import Mapping, Sequence

from wayside.sharing.fixed_point import NORM_SLACK

BOUND_MULTIPLE = 3.0
"""Room for honest vehicles that differ, and for a learning rate that is still warming up."""


def oversize(norms: Mapping[str, float], bounds: Sequence[float]) -> str | None:
    """Why an update with these estimated norms, by segment, is rejected; None if it passes."""
    for (segment, norm), bound in zip(norms.items(), bounds, strict=True):
        if norm > NORM_SLACK * bound:
            return f"its {segment} segment has a norm of about {norm:.3g}, against a bound of {bound:.3g}"
    return None


def damping_at(model_age: int) -> float:
    """What a vehicle multiplies a stale update by."""
    return 1 / math.sqrt(1 + model_age)


def next_bound(accepted_norms: Sequence[float], floor: float, ceiling: float) -> float:
    """The median, so that a minority cannot move the bound."""
    return min(max(BOUND_MULTIPLE * statistics.median(accepted_norms), floor), ceiling)
