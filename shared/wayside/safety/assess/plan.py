"""What an assessment is asked to show. Apart from the rest so that the command line loads without torch."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path


class Severity(StrEnum):
    MINOR = "minor"
    MAJOR = "major"
    HAZARDOUS = "hazardous"
    CATASTROPHIC = "catastrophic"


# The objectives of transport aircraft, which ARP4761 serves.
OBJECTIVE_PER_HOUR = {
    Severity.MINOR: 1e-3,
    Severity.MAJOR: 1e-5,
    Severity.HAZARDOUS: 1e-7,
    Severity.CATASTROPHIC: 1e-9,
}


@dataclass(frozen=True)
class Plan:
    severity: Severity = Severity.MAJOR
    # Per trip. Without it, the severity's objective times the hours.
    target: float | None = None
    hours: float = 1.0
    demands: float = 10.0
    errors_to_fail: int = 1
    # The user's own fault tree. Without it the example is used, with `threshold` of `rsus` needed.
    tree: tuple[Path, ...] = ()
    rsus: int = 5
    threshold: int = 3
    delta: float = 0.025
    monte_carlo_delta: float = 0.01
    seed: int = 0
