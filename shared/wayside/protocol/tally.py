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
        self._is_disputed = False
        self._left_out = dict.fromkeys(left_out, "it gave a wrong share")
        self._asked = [rsu for rsu in fleet.points if rsu not in left_out]
        self._needed = self._quorum = fleet.policy.quorum
        self._verifiable = fleet.policy.threshold + 1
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
        self._needed, self._is_disputed = count + 1, True

    def retry(self, now: float) -> None:
        """A wrong answer may not be repeated. Having seen one, take only answers that can be checked."""
        self.answers.clear()
        self._needed, self._is_disputed = self._verifiable, False
        self._asked_at, self._stalled_since = now, None

    def is_ready(self, now: float) -> bool:
        return len(self.answers) >= self._needed and (not self._working() or now >= self._grace_until)

    @property
    def is_hopeless(self) -> bool:
        return self._needed > len(self._asked)

    @property
    def is_worth_retrying(self) -> bool:
        """A live RSU that cannot answer, such as a wiped one, can settle a dispute only in a new round."""
        return self._is_disputed and self._presence.rsus.isdisjoint(self.failures)

    def is_stalled(self, now: float) -> bool:
        """Enough RSUs for a new round are alive, yet they disagree, are left out, or keep failing."""
        if not self._presence.has_quorum or self._able() >= self._needed:
            self._stalled_since = None
            return False
        self._stalled_since = self._stalled_since or now
        return now - self._stalled_since >= self._pace.stall_s

    def hindrance(self) -> str | None:
        """What the question waits for, unless it is only the RSUs' work."""
        if self._able() >= self._needed:
            return None
        if self._is_disputed:
            return f"the answers of {len(self.answers)} RSUs disagree, and naming the wrong one takes more"
        troubles = self.failures | self._presence.lost | self._left_out
        details = "; ".join(
            f"{rsu}: {why}" for rsu, why in sorted(troubles.items()) if rsu not in self.answers
        )
        return f"only {self._able()} of the {self._needed} RSUs needed can answer ({details})"

    def _able(self) -> int:
        return len(self.answers) + len(self._working())

    def _working(self) -> list[str]:
        troubled = self.failures.keys() | self._presence.lost.keys()
        return [rsu for rsu in self._asked if self.wants(rsu) and rsu not in troubled]
