"""Vehicles take turns at model-sized transfers, so an RSU's memory does not grow with the fleet."""

import asyncio
import math
import time
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from wayside_services.rsu.limits import Limits
from wayside_services.transport import Busy, Unavailable

_CHECKS_PER_STALL = 10


class Turn:
    """One vehicle's claim, from joining the queue to the end of its transfer."""

    def __init__(self, limits: Limits, timeout: asyncio.Timeout) -> None:
        self.why_ended: str | None = None
        self.due = math.inf
        self._limits, self._timeout = limits, timeout

    def begin(self) -> None:
        self.due = time.monotonic() + self._limits.stall_s

    def moved(self, size: int) -> None:
        """Bytes buy time, so a trickle does not hold the turn; but a fast start buys no long stall."""
        limits = self._limits
        self.due = min(self.due + size / limits.slowest_bytes_per_s, time.monotonic() + limits.stall_s)

    async def pacing(self, chunks: AsyncIterable[Any]) -> AsyncIterator[Any]:
        async for chunk in chunks:
            self.moved(len(chunk.content))
            yield chunk
        self.due = math.inf  # What is left is the RSUs' own work.

    def end(self, why: str) -> None:
        if self.why_ended is None:
            self.why_ended = why
            self._timeout.reschedule(-math.inf)


class Turns:
    def __init__(self, limits: Limits) -> None:
        self._limits, self._free = limits, asyncio.Semaphore(limits.transfers)
        self._claims: dict[str, Turn] = {}
        self._next_check: asyncio.TimerHandle | None = None

    @asynccontextmanager
    async def take(self, vehicle: str) -> AsyncIterator[Turn]:
        """Waits for a turn, first come first served. Raises `Busy` at once if the queue is full."""
        limits, turn = self._limits, None
        # One claim per vehicle bounds the disk. The newer wins, so a dead link never blocks a retry.
        if older := self._claims.get(vehicle):
            older.end(f"{vehicle} began another transfer")
        elif len(self._claims) >= limits.transfers + limits.queue:
            raise Busy(f"it is busy with {limits.transfers} transfers, and {limits.queue} more wait")
        try:
            async with asyncio.timeout(None) as timeout:
                self._claims[vehicle] = turn = Turn(limits, timeout)
                if self._next_check is None:
                    self._end_stalled()
                async with self._free:
                    turn.begin()
                    yield turn
        except TimeoutError:
            if turn is None or turn.why_ended is None:
                raise
            raise Unavailable(turn.why_ended) from None
        finally:
            if self._claims.get(vehicle) is turn:
                del self._claims[vehicle]

    def _end_stalled(self) -> None:
        """Repeats while anybody waits. A slow link that keeps nobody waiting may take its time."""
        limits, self._next_check = self._limits, None
        if len(self._claims) > limits.transfers:
            for turn in self._claims.values():
                if turn.due < time.monotonic():
                    turn.end(
                        f"the transfer was slower than {limits.slowest_bytes_per_s:g} bytes a second "
                        "while others waited"
                    )
            self._next_check = asyncio.get_running_loop().call_later(
                limits.stall_s / _CHECKS_PER_STALL, self._end_stalled
            )
