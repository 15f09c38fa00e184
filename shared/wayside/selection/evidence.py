"""What the reputation service knows of a round's updates, and what it concludes of each."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from wayside.selection.reputation import Standing

Floats = NDArray[np.float64]
Points = Mapping[str, Floats]
"""One vector's sketch by segment, as points whose lengths and angles estimate the segments'."""


@dataclass(frozen=True)
class Evidence:
    updates: Mapping[str, Points] = field(repr=False)
    ages: Mapping[str, int]
    standings: Mapping[str, Standing]
    """Of every vehicle and judge."""
    heads: Collection[str]
    """The segments that serve one task. The others follow what the camera sees."""
    stem: str | None = None
    """The segment of the first layers."""
    last_step: Points | None = field(default=None, repr=False)
    gradients: Mapping[str, Points] = field(default_factory=dict, repr=False)
    """By judge, in private mode."""
    gains: Mapping[str, Mapping[str, Mapping[str, float]]] = field(default_factory=dict)
    """By judge, vehicle and head, in committee mode."""

    @property
    def segments(self) -> Sequence[str]:
        return list(next(iter(self.updates.values())))


@dataclass(frozen=True)
class Scores:
    """Algorithm 1's scores of one update."""

    accuracy: dict[str, dict[str, float]] = field(default_factory=dict)
    """By head and judge."""
    indirect: dict[str, float] = field(default_factory=dict)
    """By head: the judges' scores, combined by reputation."""
    similarity: dict[str, float] = field(default_factory=dict)
    """By head: the agreement with the other updates."""
    suspicion: float = 0.0
    """How far it lies from the cohort, in multiples of the honest spread."""


@dataclass(frozen=True)
class Verdict:
    scores: Scores
    reason: str | None
    """Why it is left out; None if it is selected."""
    blame: float | None
    """None for a stale update: it is bound to look odd, and being slow is no offence."""
