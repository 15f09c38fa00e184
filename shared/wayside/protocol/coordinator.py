"""The reputation service's state machine. Reports and answers go in; journal entries and questions come out.

Nothing takes effect until its entry has been stored and committed, and all else is rebuilt from the RSUs'
reports, so a service that is killed anywhere resumes the same round.
"""

import secrets
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from wayside.proto.v1.round_pb2 import (
    KIND_UPDATE,
    Receipt,
    Report,
    Review,
    Signed,
    SketchRequest,
    SketchShare,
    SumRequest,
)
from wayside.protocol import steps
from wayside.protocol.envelope import check_receipt, envelope_name, read_label
from wayside.protocol.journal import Journal, OpenRound, RoundRecord
from wayside.protocol.members import Member
from wayside.protocol.pace import Pace
from wayside.protocol.presence import Presence
from wayside.protocol.reviews import open_review
from wayside.protocol.roadside import SKETCH_KEY_BYTES
from wayside.protocol.rounds import Bulletin
from wayside.protocol.selecting import Selection, Sketches
from wayside.protocol.tally import Tally
from wayside.protocol.wire import Refused, parse, sign_message
from wayside.sharing.field import ELEMENT_BYTES, Elements, from_bytes
from wayside.sharing.recovery import SharesDisagree

Step = Literal["open", "close", "select", "retry", "publish", "abort", "pause", "resume", "revoke"]
State = Literal["running", "waiting", "paused", "finished"]
Question = SketchRequest | SumRequest


@dataclass(frozen=True)
class Entry:
    """Store the journal and the record in one atomic write, then call `Coordinator.commit`."""

    step: Step
    journal: Journal
    record: RoundRecord | None = None


class Coordinator:
    def __init__(
        self,
        member: Member,
        journal: Journal,
        pace: Pace,
        now: float,
        draw_key: Callable[[], bytes] = lambda: secrets.token_bytes(SKETCH_KEY_BYTES),
    ) -> None:
        self.member, self.fleet, self.pace = member, member.fleet, pace
        self.presence = Presence(self.fleet, pace.vehicle_timeout_s, now)
        self._draw_key = draw_key
        self._gather_until = now + pace.gather_s
        self._adopt(journal)
        self._begin_phase(now)

    # What comes in.

    def heard(self, rsu: str, report: Report, now: float) -> None:
        if rsu not in self.presence.rsus:  # It is back, so what it failed at while away says nothing of it.
            self._tally.failures.pop(rsu, None)
        self.presence.heard(rsu, set(report.vehicles) - self.fleet.points.keys(), now)
        if self.bulletin.round is None:
            return
        for judge in report.reviews.keys() - self._reviews.keys() if self.bulletin.listing else ():
            with suppress(Refused):
                self._reviews[judge] = open_review(
                    self.member, self.bulletin.round, judge, report.reviews[judge], now
                )
                self._extend_patience(now)
        if not self.bulletin.uploads_open:
            return
        for receipt in report.receipts:
            with suppress(Refused):  # An RSU that is behind still reports the last round's receipts.
                self._take_receipt(receipt, now)
        for vehicle, excuse in report.excuses.items():
            if excuse.round == self.bulletin.round.hash and vehicle in self.bulletin.round.invited:
                self._excuses[vehicle] = excuse.reason

    def sketched(self, rsu: str, request: SketchRequest, shares: Iterable[SketchShare], now: float) -> None:
        if request == self.question(rsu):
            answer = {share.envelope: share.elements for share in shares}
            size = ELEMENT_BYTES * sum(shape.numbers for shape in self.fleet.sketch_shapes)
            if answer.keys() != set(request.envelopes) or not set(map(len, answer.values())) <= {0, size}:
                raise Refused("its sketches do not fit the list")
            self._sketches.add(rsu, answer, now)

    def summed(self, rsu: str, request: SumRequest, share: bytes | memoryview, now: float) -> None:
        if request == self.question(rsu):
            if len(share) != self.fleet.body_bytes:
                raise Refused("its sum does not fit the model")
            self._sums.add(rsu, from_bytes(share), now)

    def failed(self, rsu: str, request: Question, why: str) -> None:
        """The RSU is asked again; meanwhile nobody waits for it."""
        if request == self.question(rsu):
            self._tally.failures[rsu] = why

    # What goes out.

    def question(self, rsu: str) -> Question | None:
        """What to ask an RSU that has heard the current notice. Asking twice is harmless."""
        return self._question if self._question is not None and self._tally.wants(rsu) else None

    def step(self, now: float) -> Entry | Selection | steps.Recovery | None:
        """The next thing to do, if any. Outcomes go to `selected` and to `concluded`."""
        round_ = self.journal.round
        if self.journal.paused:
            return None
        if round_ is None:
            return self._open(now)
        # After a restart, let the RSUs speak before the deadline is held against them.
        overdue = now >= max(round_.deadline, self._phase_began + self.pace.vehicle_timeout_s)
        if round_.phase == "upload":
            return self._close(round_, overdue, now)
        if self._tally.is_ready(now):
            if round_.phase == "seal":
                return steps.Recovery(self.fleet, round_, dict(self._sums.answers))
            return self._selection(round_) if overdue or not self._reviewers(round_, now) else None
        stalled = self._tally.is_stalled(now)
        if stalled and self._tally.is_worth_retrying and not overdue:
            return self._entry("retry", self.journal)  # Links ask anew only after a commit.
        if overdue or stalled or self._tally.is_hopeless:
            return self._abort(round_, self._tally.hindrance() or "the RSUs did not answer in time", now)
        return None

    def selected(self, selection: Selection, outcome: OpenRound | SharesDisagree, now: float) -> Entry | None:
        if isinstance(outcome, OpenRound):
            return self._advance("select", self.journal, outcome, now)
        self._sketches.dispute(len(selection.answers))
        return None

    def concluded(self, recovery: steps.Recovery, outcome: steps.Outcome, now: float) -> Entry | None:
        if isinstance(outcome, steps.Published):
            return self._entry("publish", *steps.publish(self.fleet, self.journal, outcome, now))
        if isinstance(outcome, steps.Unsound):
            return self._abort(recovery.round, outcome.reason, now)
        self._sums.dispute(len(recovery.shares))
        return None

    def pause(self) -> Entry:
        return self._entry("pause", self.journal.but(paused=True))

    def resume(self, now: float) -> Entry:
        round_ = self.journal.round
        if round_ is not None and self.journal.paused:
            round_ = round_.but(
                deadline=now + (self.pace.upload_s if round_.phase == "upload" else self.pace.phase_s)
            )
        return self._entry("resume", self.journal.but(paused=False, round=round_))

    def revoke(self, deny_list: Signed) -> Entry:
        if missing := self.member.trust.revoked - self.member.trust.read_deny_list(deny_list):
            raise Refused(f"the deny list is out of date: it lacks {', '.join(sorted(missing))}")
        return self._entry("revoke", self.journal.but(deny_list=deny_list.SerializeToString()))

    def commit(self, entry: Entry, now: float) -> None:
        self._adopt(entry.journal)
        if entry.step == "retry":
            self._tally.retry(now)
        elif entry.step not in ("pause", "resume", "revoke"):
            self._gather_until = now
            self._begin_phase(now)

    # What it looks like from outside.

    @property
    def is_finished(self) -> bool:
        return self.pace.rounds is not None and self.journal.rounds_published >= self.pace.rounds

    def vehicles(self, now: float) -> set[str]:
        return self.presence.vehicles(now) - self.member.trust.revoked

    def state(self, now: float) -> tuple[State, str]:
        """Whether rounds are moving, and in words what the next step waits for."""
        round_ = self.journal.round
        if self.journal.paused:
            return "paused", "training was paused"
        if round_ is None and self.is_finished:
            return "finished", f"all {self.journal.rounds_published} rounds are published"
        if round_ is None:
            hindrance, activity = self._opening_hindrance(now), "opening a round"
        elif round_.phase == "upload":
            awaited = self._awaited(round_, now)
            hindrance = self._rsu_shortage() or (None if awaited else self._update_shortage())
            activity = f"waiting for the updates of {_some(awaited)}" if awaited else "closing the round"
        else:
            hindrance = self._tally.hindrance() or self._rsu_shortage()
            activity = f"the RSUs are {'sketching' if round_.phase == 'score' else 'summing'} the updates"
            if self._tally.is_ready(now) and (reviewers := self._reviewers(round_, now)):
                activity = f"waiting for the reviews of {_some(reviewers)}"
        return ("waiting", hindrance) if hindrance else ("running", activity)

    # The steps.

    def _open(self, now: float) -> Entry | None:
        if self.is_finished or self._opening_hindrance(now):
            return None
        return self._entry(
            "open", steps.open_round(self.member, self.journal, self.vehicles(now), self.pace, now)
        )

    def _close(self, round_: OpenRound, overdue: bool, now: float) -> Entry | None:
        if not overdue and (self._awaited(round_, now) or not self.presence.has_quorum):
            return None
        # Vehicles that went away may return; give the round up early only if a new one could open.
        if not overdue and self._update_shortage() and self._opening_hindrance(now):
            return None
        closed = steps.close(round_, self.updates, self._gradients, self._excuses, self._draw_key)
        return self._advance(
            "close", steps.attended(self.fleet, self.journal, self.updates, now), closed, now
        )

    def _selection(self, round_: OpenRound) -> Selection:
        standings = self.journal.standings if self.pace.selection == "hybrid" else None
        answers, reviews = dict(self._sketches.answers), dict(self._reviews)
        return Selection(self.fleet, round_, answers, reviews, self.member.trust.revoked, standings)

    def _advance(self, step: Step, journal: Journal, round_: OpenRound, now: float) -> Entry:
        if (count := len(round_.chosen)) < (smallest := self.fleet.policy.smallest_cohort):
            reason = f"only {count} updates are usable; the smallest cohort is {smallest}"
            return self._entry("abort", *steps.abort(self.fleet, journal, round_, reason, now))
        return self._entry(step, journal.but(round=round_.but(deadline=now + self.pace.phase_s)))

    def _abort(self, round_: OpenRound, reason: str, now: float) -> Entry:
        return self._entry("abort", *steps.abort(self.fleet, self.journal, round_, reason, now))

    def _entry(self, step: Step, journal: Journal, record: RoundRecord | None = None) -> Entry:
        return Entry(step, journal.but(revision=self.journal.revision + 1), record)

    def _adopt(self, journal: Journal) -> None:
        self.journal = journal
        if journal.deny_list:
            self.member.trust.adopt(parse(Signed, journal.deny_list))
        notice = sign_message(self.member.key, "notice", journal.notice(self.fleet.run))
        self.bulletin = Bulletin.read(self.fleet, notice)

    def _begin_phase(self, now: float) -> None:
        round_ = self.journal.round
        left_out = round_.wrong_rsus if round_ else []
        self._phase_began, self._patient_until = now, now + self.pace.patience_s
        self.updates: dict[str, dict[bytes, steps.Arrival]] = {}
        self._gradients: dict[str, bytes] = {}
        self._reviews: dict[str, Review] = {}
        self._excuses: dict[str, str] = {}
        self._sketches = Tally[Sketches](self.fleet, self.pace, self.presence, left_out, now)
        self._sums = Tally[Elements](self.fleet, self.pace, self.presence, left_out, now)
        self._question: Question | None = None
        if round_ is not None and round_.phase == "score":
            self._question = round_.listing
        elif round_ is not None and round_.phase == "seal":
            names = [listed.envelope for listed in round_.chosen.values()]
            self._question = SumRequest(round=round_.hash, envelopes=names)

    @property
    def _tally(self) -> Tally[Sketches] | Tally[Elements]:
        return self._sums if isinstance(self._question, SumRequest) else self._sketches

    def _take_receipt(self, receipt: Receipt, now: float) -> None:
        assert self.bulletin.round is not None
        header = read_label(self.member, self.bulletin.round, receipt.label, now)
        check_receipt(self.fleet, receipt)
        name, terms = envelope_name(receipt.label), self.bulletin.round.terms
        if header.kind == KIND_UPDATE:
            if header.vehicle not in self.updates:
                self._extend_patience(now)
            arrival = steps.Arrival(receipt.label, header, now - terms.opened_at)
            self.updates.setdefault(header.vehicle, {}).setdefault(name, arrival)
        elif header.vehicle in terms.judges and not terms.committee:
            self._gradients.setdefault(header.vehicle, name)

    def _extend_patience(self, now: float) -> None:
        """Where the work is slow, vehicles lie further apart."""
        self._patient_until = now + max(self.pace.patience_s, now - self._phase_began)

    def _reviewers(self, round_: OpenRound, now: float) -> list[str]:
        """The judges whose reviews are still worth waiting for."""
        if not round_.is_under_review or (self._reviews and now >= self._patient_until):
            return []
        done = self._reviews.keys() | self.member.trust.revoked
        return [v for v in round_.terms.judges if v not in done and not self.presence.is_gone(v, now)]

    def _awaited(self, round_: OpenRound, now: float) -> list[str]:
        if self.pace.selection == "fedasync" and not self._update_shortage():
            return []  # The buffer is full; whoever is still training joins a later one.
        done = self.updates.keys() | self._excuses.keys() | self.member.trust.revoked
        awaited = [v for v in round_.terms.invited if v not in done and not self.presence.is_gone(v, now)]
        if now < self._patient_until or not self.presence.is_settled(now):
            return awaited
        # One vehicle that listens and never delivers must not hold every round to its deadline.
        others = self.updates.keys() | (self.vehicles(now) - set(awaited))
        if not self.updates:  # The cohort is slow, not stuck, and those who wait their turn are no faster.
            others.intersection_update(round_.terms.invited)
        return awaited if len(others) < self.fleet.policy.smallest_cohort else []

    def _opening_hindrance(self, now: float) -> str | None:
        needed = max(self.fleet.policy.smallest_cohort, self.pace.gather if now < self._gather_until else 0)
        alive = len(self.vehicles(now))
        shortage = f"only {alive} of the {needed} vehicles needed are alive" if alive < needed else None
        return self._rsu_shortage() or shortage

    def _rsu_shortage(self) -> str | None:
        if self.presence.has_quorum:
            return None
        down = [rsu for rsu in self.fleet.points if rsu not in self.presence.rsus]
        details = "; ".join(f"{rsu}: {self.presence.lost.get(rsu, 'not heard yet')}" for rsu in down)
        alive, needed = len(self.presence.rsus), self.fleet.policy.quorum
        return f"only {alive} of the {needed} RSUs needed are alive ({details})"

    def _update_shortage(self) -> str | None:
        arrived, smallest = len(self.updates), self.fleet.policy.smallest_cohort
        if arrived >= smallest:
            return None
        return f"only {arrived} of the {smallest} updates needed have arrived, and no more are coming"


def _some(names: list[str], most: int = 5) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
