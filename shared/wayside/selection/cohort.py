"""Who is invited to a round, and who judges it."""

import statistics
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from hashlib import blake2b

from wayside.selection.reputation import TRUSTED

_DEADLINE_MULTIPLE = 1.5
_ROUNDS_BEFORE_RETRY = 10
"""FedCS then invites a slow vehicle again, since nothing else shows that it has become faster."""


@dataclass(frozen=True)
class Attendance:
    last_invited: int = 0
    seconds: float | None = None
    """From the opening of that round to its update."""


def sample(
    reputations: Mapping[str, float], attendance: Mapping[str, Attendance], number: int, size: int
) -> list[str]:
    """The longest waits first, weighted by reputation: turns come in proportion to it, and nobody starves."""

    def claim(vehicle: str) -> float:
        waited = number - attendance.get(vehicle, Attendance()).last_invited
        # Without the lot, a slight lead in reputation would win every tie, and so grow.
        return reputations[vehicle] * (waited + _lot(vehicle, number) / 2)

    return sorted(sorted(reputations, key=claim)[-size:])


def in_time(
    vehicles: Collection[str], attendance: Mapping[str, Attendance], number: int, smallest: int
) -> tuple[list[str], float | None]:
    """FedCS (Nishio and Yonetani, 2019): those expected within the deadline, and that deadline.

    A vehicle's resources are measured, by the time that it took last, rather than asked for.
    """
    known = {v: seconds for v in vehicles if (seconds := attendance.get(v, Attendance()).seconds) is not None}
    if len(known) < smallest:
        return list(vehicles), None
    times = sorted(known.values())
    deadline = _DEADLINE_MULTIPLE * max(statistics.median_low(times), times[smallest - 1])
    slow = {
        v
        for v in known
        if known[v] >= deadline and number - attendance[v].last_invited <= _ROUNDS_BEFORE_RETRY
    }
    return [vehicle for vehicle in vehicles if vehicle not in slow], deadline


def appoint(reputations: Mapping[str, float], number: int, count: int) -> list[str]:
    """The most reputable. Equals take turns, so that no one vehicle's data sets the standard."""
    trusted = [vehicle for vehicle, reputation in reputations.items() if reputation >= TRUSTED]
    trusted.sort(key=lambda vehicle: (-round(reputations[vehicle], 1), _lot(vehicle, number)))
    return sorted(trusted[:count])


def _lot(vehicle: str, number: int) -> float:
    """From 0 to 1."""
    return int.from_bytes(blake2b(f"{number} {vehicle}".encode(), digest_size=4).digest()) / 2**32
