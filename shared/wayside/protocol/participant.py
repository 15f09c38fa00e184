"""The vehicle's state machine: when to train, when to share, and that a result is shared only once."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from wayside.checkpoint import Tensors
from wayside.proto.v1.round_pb2 import Excuse, Header, Publication, SealedReview, Signed, SketchRequest
from wayside.protocol.envelope import Envelope, seal_update
from wayside.protocol.fleet import Fleet
from wayside.protocol.members import Member
from wayside.protocol.momentum import next_model
from wayside.protocol.rounds import Bulletin, Round
from wayside.protocol.wire import parse
from wayside.selection.norms import damping_at
from wayside.sharing.field import Elements
from wayside.sharing.fixed_point import Reals, decode_mean


@dataclass(frozen=True)
class Training:
    """Fetch the round's newest model, train from it, and call `trained`."""

    round: Round


@dataclass(frozen=True)
class Probing:
    """A judge in private mode: fetch the newest model, seal its gradient, and call `judged`."""

    round: Round


@dataclass(frozen=True)
class Reviewing:
    """A judge in committee mode: fetch the newest model and the listed envelopes, and call `judged`."""

    round: Round
    listing: SketchRequest = field(repr=False)


@dataclass(frozen=True)
class Sharing:
    """Call `seal`, save the envelope, and call `saved`; or call `declined` if it cannot be sealed."""

    round: Round
    model: bytes
    update: Reals = field(repr=False)

    def seal(
        self, vehicle: Member, now: float, body: Elements | None = None, dither: bytes | None = None
    ) -> Envelope:
        """`body` is memory to build the envelope in."""
        damping = damping_at(self.round.model_age(self.model) or 0)
        return seal_update(
            vehicle, self.round, self.update, self.model, now, damping, body=body, dither=dither
        )


@dataclass(frozen=True)
class Delivery:
    """Hand this to an RSU, and call `delivered` once it gives a receipt, or takes the message."""

    item: Envelope | Excuse | SealedReview


Duty = Training | Probing | Reviewing | Sharing | Delivery


class Participant:
    def __init__(self, member: Member, saved: Envelope | None) -> None:
        """`saved` is the last envelope on disk: after a restart it is sent again, never made again."""
        self.member = member
        self.bulletin: Bulletin | None = None
        self._result: tuple[bytes, Reals] | None = None
        self._outbox: Envelope | Excuse | None = None
        self._judgement: Envelope | SealedReview | None = None
        self._spent_round = self._judged_round = 0
        self._delivered = False
        self._refusers: set[str] = set()
        if saved is not None:
            self.saved(saved)

    def hear(self, notice: Signed) -> None:
        bulletin = Bulletin.read(self.member.fleet, notice)
        if self.bulletin is None or bulletin.revision > self.bulletin.revision:
            self.bulletin = bulletin

    def attached(self) -> None:
        """Receipts live in an RSU's memory, so each new connection is offered the envelope again."""
        self._delivered = False

    def next_duty(self) -> Duty | None:
        if self.bulletin is None or (round_ := self.bulletin.round) is None:
            return None
        if self.member.name not in round_.invited:
            return None
        if round_.terms.number < self._spent_round:  # Its RSU is behind.
            return None
        if self.member.name in round_.terms.judges and (duty := self._judging(self.bulletin, round_)):
            return duty
        if not self.bulletin.uploads_open:
            return None
        if round_.terms.number == self._spent_round:
            return None if self._outbox is None or self._delivered else Delivery(self._outbox)
        self._outbox, self._refusers = None, set()
        # The result leaves here once, whatever becomes of it: each sharing opens another sketch of it.
        result, self._result = self._result, None
        if result is not None and round_.model_age(result[0]) is not None:
            self._spent_round = round_.terms.number
            return Sharing(round_, *result)
        return Training(round_)

    def _judging(self, bulletin: Bulletin, round_: Round) -> Duty | None:
        if round_.terms.committee:
            duty: Duty | None = bulletin.listing and Reviewing(round_, bulletin.listing)
        else:  # The gradient goes ahead of the update, so no round has to wait for it.
            duty = (
                Probing(round_) if bulletin.uploads_open and round_.terms.number > self._spent_round else None
            )
        if duty is None or self._judged_round != round_.terms.number:
            return duty
        return None if self._judgement is None or self._delivered else Delivery(self._judgement)

    def judged(self, round_: Round, judgement: Envelope | SealedReview | None) -> None:
        """It is never saved: a round can do without it."""
        self._judged_round, self._judgement, self._delivered = round_.terms.number, judgement, False

    def trained(self, training: Training, update: Reals) -> None:
        self._result = (training.round.terms.models[0], update)

    def saved(self, envelope: Envelope) -> None:
        self._outbox, self._delivered = envelope, False
        self._spent_round = parse(Header, envelope.manifest.label.header.payload).round_number

    def declined(self, round_: Round, reason: str) -> None:
        self._outbox, self._delivered = Excuse(round=round_.hash, reason=reason), False
        self._spent_round = round_.terms.number

    def refused(self, rsu: str, reason: str) -> None:
        """One RSU may be behind, or lie. When several refuse, the round should not wait for this vehicle."""
        self._refusers.add(rsu)
        round_ = self.bulletin.round if self.bulletin else None
        if isinstance(self._judgement, Envelope) or len(self._refusers) >= self.member.fleet.copies:
            self._judgement = None
        if (
            round_
            and round_.terms.number == self._spent_round
            and len(self._refusers) >= self.member.fleet.copies
        ):
            self.declined(round_, reason)

    def delivered(self) -> None:
        self._delivered = True


def model_from_shares(
    fleet: Fleet,
    publication: Publication,
    previous: Tensors,
    last_step: Reals | None,
    shares: Mapping[str, Elements],
) -> Tensors:
    """Step 8 as the paper has it. The caller checks the result against the published hash."""
    mean = decode_mean(fleet.recover(shares).secret, fleet.sizes, publication.scales, publication.cohort)
    return next_model(fleet, previous, mean, last_step)
