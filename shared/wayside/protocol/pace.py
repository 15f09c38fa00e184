"""How long the reputation service waits. None of this bears on privacy, so it is not in the fleet file."""

from dataclasses import dataclass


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
