"""Faults and recoveries, for people: nothing in the protocol reads them."""

import time
from collections import deque
from collections.abc import Iterable
from typing import Literal

from wayside.protocol.wire import Stored
from wayside_services.runtime import log, warn

KEPT_EVENTS = 200

Kind = Literal["down", "up", "wrong-answer", "refused", "rejected", "aborted", "started", "control"]
_FAULTS = ("down", "wrong-answer", "refused", "rejected", "aborted")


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

    def add(self, kind: Kind, subject: str, text: str, round_number: int) -> None:
        event = Event(time=time.time(), kind=kind, subject=subject, text=text, round=round_number)
        (warn if event.is_fault else log)(kind, subject=subject, text=text, round=round_number)
        self.events.append(event)
        self.is_saved = False
