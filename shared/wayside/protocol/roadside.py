"""The RSU's state machine: what it admits, signs and answers, and what it refuses."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from wayside.proto.v1.round_pb2 import (
    KIND_UPDATE,
    Excuse,
    Header,
    Manifest,
    SealedReview,
    Signed,
    SketchRequest,
    SumRequest,
)
from wayside.protocol.envelope import envelope_name, open_bundle, read_manifest, true_seeds
from wayside.protocol.ledger import Ledger
from wayside.protocol.members import Member
from wayside.protocol.rounds import Bulletin, Round
from wayside.protocol.wire import Refused, sign

SKETCH_KEY_BYTES = 32
MAX_EXCUSE_LENGTH = 200
MAX_REVIEW_BYTES = 400_000
"""The reviews of the largest committee fit one gRPC message."""
ENVELOPES_PER_KIND = 2
"""From one vehicle in one round: a second shows that it equivocates, and more would only fill the disk."""


@dataclass(frozen=True)
class Held:
    """An envelope that passed its checks, with those of this RSU's seeds that it has."""

    name: bytes
    manifest: Manifest = field(repr=False)
    header: Header = field(repr=False)
    seeds: dict[int, bytes] = field(repr=False)


def fresh_ledger(rsu: Member, now: float) -> Ledger:
    """For an RSU that finds no ledger. A vehicle's clock may run ahead by the margin."""
    return Ledger(trusts_from=now + rsu.fleet.policy.clock_skew_s)


class Roadside:
    def __init__(self, member: Member, ledger: Ledger, keep: Callable[[Ledger], None]) -> None:
        """`keep` makes a ledger durable; it is called before anything that rests on that ledger."""
        self.member = member
        self.point = member.fleet.points[member.name]
        self.bulletin: Bulletin | None = None
        self.held: dict[bytes, Held] = {}
        self.excuses: dict[str, Excuse] = {}
        self.reviews: dict[str, SealedReview] = {}
        self._held_of: Counter[tuple[str, int]] = Counter()
        self._ledger, self._keep = ledger, keep
        member.trust.revoked |= ledger.revoked

    @property
    def round(self) -> Round:
        if self.bulletin is None or self.bulletin.round is None:
            raise Refused("no round is open")
        return self.bulletin.round

    @property
    def round_hash(self) -> bytes | None:
        return self.bulletin.round.hash if self.bulletin and self.bulletin.round else None

    def hear(self, notice: Signed) -> None:
        """Step 1, and every later change. A delayed older notice changes nothing."""
        if self.bulletin is not None and notice == self.bulletin.signed:
            return
        bulletin = Bulletin.read(self.member.fleet, notice)
        if self.bulletin is not None and bulletin.revision <= self.bulletin.revision:
            return
        ledger = self._ledger.entering(bulletin.round) if bulletin.round else self._ledger
        if bulletin.deny_list is not None:
            self.member.trust.adopt(bulletin.deny_list)
        self._record(ledger.model_copy(update={"revoked": self.member.trust.revoked}))
        previous, self.bulletin = self.round_hash, bulletin
        if self.round_hash != previous:
            self.held, self.excuses, self.reviews = {}, {}, {}
            self._held_of.clear()

    def excuse(self, vehicle: str, excuse: Excuse) -> None:
        if excuse.round != self.round.hash or vehicle not in self.round.invited:
            raise Refused(f"{vehicle} declines a round that is not open to it")
        reason = "".join(filter(str.isprintable, excuse.reason[:MAX_EXCUSE_LENGTH]))
        self.excuses[vehicle] = Excuse(round=excuse.round, reason=reason)

    def check_judge(self, vehicle: str) -> None:
        if not self.round.terms.committee or vehicle not in self.round.terms.judges:
            raise Refused(f"{vehicle} is not on the committee of round {self.round.terms.number}")

    def take_review(self, vehicle: str, review: SealedReview) -> None:
        self.check_judge(vehicle)
        if review.round != self.round.hash:
            raise Refused(f"{vehicle} reviews a round that is not open")
        if len(review.content) > MAX_REVIEW_BYTES:
            raise Refused(f"the review is larger than {MAX_REVIEW_BYTES} bytes")
        self.reviews[vehicle] = review

    def admit_upload(self, vehicle: str, manifest: Manifest, now: float) -> Held:
        """Step 2, before any of the body is read."""
        held = self.admit(manifest, now)
        if held.header.vehicle != vehicle:
            raise Refused(f"{vehicle} sent an envelope that {held.header.vehicle} made")
        if not (self.bulletin and self.bulletin.uploads_open):
            raise Refused(f"round {self.round.terms.number} is closed to uploads")
        self._check_room(held)
        return held

    def admit(self, manifest: Manifest, now: float) -> Held:
        """Check an envelope from a vehicle, a peer or this RSU's own disk."""
        name = envelope_name(manifest.label)
        header = read_manifest(self.member, self.round, manifest, now)
        if header.made_at > now + self.member.fleet.policy.clock_skew_s:
            raise Refused(f"the envelope is dated in the future: check the clock of {header.vehicle}")
        return self.held.get(name) or Held(
            name, manifest, header, open_bundle(self.member, header, manifest.bundles)
        )

    def admit_copy(self, manifest: Manifest, now: float) -> Held:
        held = self.admit(manifest, now)
        self._check_room(held)
        return held

    def store(self, held: Held) -> None:
        """The body is on disk and matches its hash."""
        if held.header.round != self.round_hash:
            raise Refused("the round ended while the envelope was on its way")
        if held.name not in self.held:
            self.held[held.name] = held
            self._held_of[held.header.vehicle, held.header.kind] += 1

    def sign_for(self, name: bytes) -> bytes:
        return sign(self.member.key, "receipt", self.find(name).name)

    def find(self, name: bytes) -> Held:
        if name not in self.held:
            raise Refused("this RSU holds no such envelope in the open round")
        return self.held[name]

    def lacks_seeds(self, name: bytes) -> bool:
        return not self.find(name).seeds.keys() >= set(self.member.fleet.scheme.seeds_of(self.point))

    def seeds_for(self, peer: str, name: bytes) -> dict[int, bytes]:
        """Step 3: only the seeds that `peer` was meant to get, so that it learns nothing beyond its share."""
        fleet, seeds = self.member.fleet, self.find(name).seeds
        wanted = fleet.scheme.seeds_of(fleet.points[fleet.rsu(peer).name])
        return {number: seeds[number] for number in wanted if number in seeds}

    def add_seeds(self, name: bytes, seeds: Mapping[int, bytes]) -> None:
        held = self.find(name)
        held.seeds.update(true_seeds(held.header, seeds))

    def lacking(self, request: SketchRequest | SumRequest) -> list[bytes]:
        """The envelopes to fetch from peers before this request can be answered."""
        terms = self.round.terms
        if request.round != self.round.hash:
            raise Refused(f"the request names another signed round than round {terms.number}")
        if len(set(request.envelopes)) != len(request.envelopes):
            raise Refused("the request names an envelope twice")
        if len(request.envelopes) > 2 * len(terms.invited):
            raise Refused("the request names more envelopes than the invited vehicles can have sent")
        return [name for name in request.envelopes if name not in self.held]

    def pledge_sketch(self, request: SketchRequest) -> list[Held]:
        """Step 4. Returns the envelopes to sketch; those left out are objections, for lack of seeds."""
        envelopes = self._gather(request)
        if len(request.key) != SKETCH_KEY_BYTES:
            raise Refused(f"a sketch key has {SKETCH_KEY_BYTES} bytes")
        self._record(self._ledger.with_listing(request.envelopes, request.key))
        return [held for held in envelopes if not self.lacks_seeds(held.name)]

    def pledge_sum(self, request: SumRequest) -> list[Held]:
        """Step 6. Returns the envelopes to sum."""
        envelopes = self._gather(request)
        self._check_cohort([held.header for held in envelopes])
        if any(map(self.lacks_seeds, request.envelopes)):
            raise Refused("nobody supplied this RSU's seeds for an envelope of the set")
        self._record(self._ledger.with_chosen(request.envelopes))
        return envelopes

    def _gather(self, request: SketchRequest | SumRequest) -> list[Held]:
        # Only envelopes of the open round are ever held, so no answer mixes two signed rounds.
        if self.lacking(request):
            raise Refused(
                f"an envelope does not belong to round {self.round.terms.number}, or is out of reach"
            )
        envelopes = [self.held[name] for name in request.envelopes]
        if any(held.header.made_at < self._ledger.trusts_from for held in envelopes):
            raise Refused("an envelope is older than this RSU's ledger; it rejoins at the next round")
        return envelopes

    def _check_cohort(self, headers: Sequence[Header]) -> None:
        if any(header.kind != KIND_UPDATE for header in headers):
            raise Refused("the set holds a gradient")
        vehicles = [header.vehicle for header in headers]
        smallest, cap = self.member.fleet.policy.smallest_cohort, self.round.terms.cohort_cap
        if len(set(vehicles)) < smallest:
            raise Refused(
                f"the set has {len(set(vehicles))} distinct vehicles; the smallest cohort is {smallest}"
            )
        if len(set(vehicles)) != len(vehicles):
            raise Refused("the set holds two updates from one vehicle")
        if len(vehicles) > cap:
            raise Refused(f"the set has {len(vehicles)} updates; the round's cap is {cap}")

    def _check_room(self, new: Held) -> None:
        alike = self._held_of[new.header.vehicle, new.header.kind]
        if new.name not in self.held and alike >= ENVELOPES_PER_KIND:
            raise Refused(
                f"{new.header.vehicle} has already sent {alike} envelopes of this kind in this round"
            )

    def _record(self, ledger: Ledger) -> None:
        if ledger != self._ledger:
            self._keep(ledger)
            self._ledger = ledger
