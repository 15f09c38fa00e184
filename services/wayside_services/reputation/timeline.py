"""Faults and recoveries, for people: nothing in the protocol reads them."""

import time
from collections import deque
from collections.abc import Iterable
from typing import Literal

from wayside.protocol.wire import Stored
from wayside_services.runtime import log, warn

KEPT_EVENTS = 200

Kind = Literal["down", "up", "wrong-answer", "refused", "rejected", "aborted", "started", "control"]
_IN_ROUND_RECORDS = ("wrong-answer", "rejected", "aborted")
_FAULTS = ("down", "refused", *_IN_ROUND_RECORDS)


class Event(Stored):
    time: float
    kind: Kind
    subject: str
    """A member's name, or `store`."""
    text: str
    round: int

    @property
    def is_fault(self) -> bool:
        return self.kind in _FAULTS


class Timeline:
    def __init__(self, events: Iterable[Event]) -> None:
        self.events = deque(events, maxlen=KEPT_EVENTS)
        self.is_saved = True
        last = {event.subject: event.kind for event in self.events if event.kind in ("up", "down")}
        self._down = {subject for subject, kind in last.items() if kind == "down"}

    def add(self, kind: Kind, subject: str, text: str, round_number: int) -> None:
        """Going down or coming up is kept only when it is news, also across restarts."""
        if kind in ("up", "down"):
            if (kind == "down") == (subject in self._down):
                return
            self._down ^= {subject}
        event = Event(time=time.time(), kind=kind, subject=subject, text=text, round=round_number)
        (warn if event.is_fault else log)(kind, subject=subject, text=text, round=round_number)
        if len(self.events) == KEPT_EVENTS:
            # What the round records hold too goes first, so a steady offender cannot push outages out.
            recorded = [old for old in self.events if old.kind in _IN_ROUND_RECORDS]
            if len(recorded) > KEPT_EVENTS // 2:
                self.events.remove(recorded[0])
        self.events.append(event)
        self.is_saved = False
