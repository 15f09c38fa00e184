"""The RSUs' answers to one question, and when there are enough of them."""

from collections.abc import Collection
from typing import Generic, TypeVar

from wayside.protocol.fleet import Fleet
from wayside.protocol.pace import Pace
from wayside.protocol.presence import Presence

Answer = TypeVar("Answer")


class Tally(Generic[Answer]):
    def __init__(
        self, fleet: Fleet, pace: Pace, presence: Presence, left_out: Collection[str], now: float
    ) -> None:
        self.answers: dict[str, Answer] = {}
        self.failures: dict[str, str] = {}
        self._asked = [rsu for rsu in fleet.points if rsu not in left_out]
        self._needed = self._quorum = fleet.policy.quorum
        self._pace, self._presence = pace, presence
        self._asked_at = self._grace_until = now
        self._stalled_since: float | None = None

    def wants(self, rsu: str) -> bool:
        return rsu in self._asked and rsu not in self.answers

    def add(self, rsu: str, answer: Answer, now: float) -> None:
        if self.wants(rsu):
            self.answers[rsu] = answer
            self.failures.pop(rsu, None)
            if len(self.answers) == self._quorum:
                # A large model takes every RSU long, so the grace grows with the time that the first took.
                self._grace_until = now + max(self._pace.grace_s, now - self._asked_at)

    def dispute(self, count: int) -> None:
        """The first `count` answers disagree, and only more can tell who is wrong."""
        self._needed = count + 1

    def is_ready(self, now: float) -> bool:
        return len(self.answers) >= self._needed and (not self._working() or now >= self._grace_until)

    def is_hopeless(self, now: float) -> bool:
        """Waiting will not help: all have answered, or the live RSUs keep failing, as a wiped one does."""
        if self._needed > len(self._asked):
            return True
        reachable = self.answers.keys() | (self._presence.rsus & set(self._asked))
        if len(reachable) < self._needed or len(self.answers) + len(self._working()) >= self._needed:
            self._stalled_since = None
            return False
        self._stalled_since = self._stalled_since or now
        return now - self._stalled_since >= self._pace.stall_s

    def hindrance(self) -> str | None:
        """What the question waits for, unless it is only the RSUs' work."""
        if len(self.answers) + len(self._working()) >= self._needed:
            return None
        if self._needed > self._quorum:
            return f"the answers of {len(self.answers)} RSUs disagree, and naming the wrong one takes more"
        troubles = self.failures | self._presence.lost
        details = "; ".join(
            f"{rsu}: {troubles[rsu]}" for rsu in self._asked if self.wants(rsu) and rsu in troubles
        )
        able = len(self.answers) + len(self._working())
        return f"only {able} of the {self._needed} RSUs needed can answer ({details})"

    def _working(self) -> list[str]:
        troubled = self.failures.keys() | self._presence.lost.keys()
        return [rsu for rsu in self._asked if self.wants(rsu) and rsu not in troubled]
