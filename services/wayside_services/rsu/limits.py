"""What an RSU grants its vehicles. The limits on model and cohort are the fleet file's and the protocol's."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from wayside.protocol.fleet import MAX_COHORT
from wayside_services.transport import Busy


@dataclass(frozen=True)
class Limits:
    vehicles: int = MAX_COHORT
    """Attached at once."""
    calls_per_s: float = 50.0
    burst: int = 200
    open_calls: int = 8
    """These three are for each vehicle."""
    transfers: int = 8
    """Uploads and downloads at once. Each takes about 10 MB, whatever the model's size."""
    queue: int = 64
    """Vehicles that wait for a transfer; more are pushed back."""
    slowest_bytes_per_s: float = 50_000.0
    stall_s: float = 60.0
    """A transfer that falls this far behind the slowest rate loses its turn, if others wait."""


class Throttle:
    """A token bucket for each vehicle, so that one cannot use up what the others are granted."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._full_at: dict[str, float] = {}
        self._open: Counter[str] = Counter()

    @contextmanager
    def call(self, vehicle: str) -> Iterator[None]:
        limits, now = self._limits, time.monotonic()
        if self._open[vehicle] >= limits.open_calls:
            raise Busy(f"{vehicle} has {limits.open_calls} calls open, which is the limit")
        owed_s = max(self._full_at.get(vehicle, now) - now, 0.0)
        if owed_s * limits.calls_per_s > limits.burst - 1:
            raise Busy(
                f"{vehicle} calls too often: the limit is {limits.calls_per_s:g} calls a second, "
                f"in bursts of {limits.burst}"
            )
        self._full_at[vehicle] = now + owed_s + 1 / limits.calls_per_s
        self._open[vehicle] += 1
        try:
            yield
        finally:
            self._open[vehicle] -= 1
