"""Whom the reputation service waits for, and how long. None of this bears on privacy."""

from dataclasses import dataclass
from typing import Literal

Strategy = Literal["hybrid", "all", "fedcs", "fedasync"]


@dataclass(frozen=True)
class Pace:
    rounds: int | None = None
    """Stop after publishing this many; None goes on until stopped."""
    upload_s: float = 1800.0
    phase_s: float = 600.0
    """The deadline for scoring, and again for sealing."""
    grace_s: float = 2.0
    """The least that the other live RSUs are given once t have answered."""
    stall_s: float = 10.0
    """How long live RSUs may keep failing before the round is given up, or disagree before a retry."""
    patience_s: float = 120.0
    """The least that live stragglers are given after the latest update, if a cohort can do without them."""
    vehicle_timeout_s: float = 10.0
    gather: int = 0
    """After a start, hold the next round until this many vehicles are alive, for `gather_s` at most."""
    gather_s: float = 30.0
    selection: Strategy = "hybrid"
    cohort: int = 100
    """The most vehicles that a round invites."""
