"""The reputation service's decisions, each a function from one journal state to the next."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from wayside.proto.v1.round_pb2 import Header, Label, Publication, Terms
from wayside.protocol.fleet import MAX_COHORT, Fleet
from wayside.protocol.journal import Journal, Listed, OpenRound, RoundRecord, VehicleScore
from wayside.protocol.members import Member
from wayside.protocol.pace import Pace
from wayside.protocol.rounds import RECENT_MODELS
from wayside.protocol.sealing import own_key
from wayside.protocol.wire import parse, sign_message
from wayside.selection import cohort
from wayside.selection.norms import next_bound, oversize
from wayside.selection.reputation import Standing
from wayside.sharing import fixed_point
from wayside.sharing.field import Elements, from_bytes
from wayside.sharing.recovery import SharesDisagree
from wayside.sharing.sketch import Sketcher

_LATENESS = 2
"""A vehicle that missed a round is taken to need this many times as long."""


@dataclass(frozen=True)
class Arrival:
    label: Label
    header: Header
    seconds: float
    """After the round opened."""


def open_round(
    service: Member, journal: Journal, vehicles: Collection[str], pace: Pace, now: float
) -> Journal:
    """Step 1. The cap is the number invited, so the scales are as fine as this cohort allows."""
    policy, number, upload_s = service.fleet.policy, journal.last_number + 1, pace.upload_s
    if pace.selection == "fedcs":
        vehicles, deadline = cohort.in_time(vehicles, journal.attendance, number, policy.smallest_cohort)
        upload_s = min(upload_s, deadline or upload_s)
    size = min(max(pace.cohort, policy.smallest_cohort), MAX_COHORT)
    invited = cohort.sample(journal.reputations(vehicles), journal.attendance, number, size)
    judges = cohort.appoint(
        journal.reputations(invited), number, policy.judges * (pace.selection == "hybrid")
    )
    terms = Terms(
        run=service.fleet.run,
        number=number,
        models=journal.models,
        opened_at=now,
        deadline=now + upload_s,
        cohort_cap=len(invited),
        bounds=journal.bounds,
        scales=[fixed_point.scale_for(bound, len(invited)) for bound in journal.bounds],
        invited=invited,
        rounds_published=journal.rounds_published,
        rounds_planned=pace.rounds or 0,
        judges=judges,
    )
    if policy.scoring == "committee":
        terms.committee.extend(parse(Label, journal.labels[judge]) for judge in judges)
        terms.review_key = own_key(service).public_key().public_bytes_raw()
    signed = sign_message(service.key, "round", terms).SerializeToString()
    return journal.but(last_number=terms.number, round=OpenRound(signed=signed, deadline=terms.deadline))


def close(
    round_: OpenRound,
    updates: Mapping[str, Mapping[bytes, Arrival]],
    gradients: Mapping[str, bytes],
    excuses: Mapping[str, str],
    draw_key: Callable[[], bytes],
) -> OpenRound:
    """Step 3. The key is drawn only once the list is fixed, so no update can be made to suit it."""
    models = list(round_.terms.models)
    twice = sorted(vehicle for vehicle, sent in updates.items() if len(sent) > 1)
    listed = {
        vehicle: Listed(
            envelope=name,
            model_age=models.index(arrival.header.model),
            scaled_down=list(arrival.header.scaled_down),
        )
        for vehicle, sent in sorted(updates.items())
        for name, arrival in sent.items()
        if vehicle not in twice
    }
    rejected = {vehicle: f"it declined: {why}" for vehicle, why in excuses.items() if vehicle not in updates}
    rejected |= dict.fromkeys(twice, "it sent two different updates")
    return round_.but(
        phase="score",
        listed=listed,
        gradients=dict(sorted(gradients.items())),
        rejected=rejected,
        blame=dict.fromkeys(twice, 1.0),
        sketch_key=draw_key(),
    )


def attended(
    fleet: Fleet, journal: Journal, updates: Mapping[str, Mapping[bytes, Arrival]], now: float
) -> Journal:
    """What later rounds need to know of who came to this one."""
    assert journal.round is not None
    terms, first = (
        journal.round.terms,
        {vehicle: next(iter(sent.values())) for vehicle, sent in updates.items()},
    )
    # A stale update was trained before this round opened, so it came later than any clock here shows.
    on_time = {v: arrival.seconds for v, arrival in first.items() if arrival.header.model == terms.models[0]}
    late = _LATENESS * (now - terms.opened_at)
    attendance = {v: cohort.Attendance(terms.number, on_time.get(v, late)) for v in terms.invited}
    labels = {vehicle: arrival.label.SerializeToString() for vehicle, arrival in first.items()}
    return journal.but(
        attendance=journal.attendance | attendance,
        labels=journal.labels | labels if fleet.policy.scoring == "committee" else {},
    )


@dataclass(frozen=True)
class Published:
    model: bytes
    rsus: list[str]
    wrong_rsus: list[str]
    verified: bool


@dataclass(frozen=True)
class Unsound:
    """The shares agree on a sum that the chosen updates cannot have."""

    reason: str


Outcome = Published | Unsound | SharesDisagree


@dataclass(frozen=True)
class Recovery:
    """Step 7. It takes long and touches no shared state, so a service runs it off its event loop."""

    fleet: Fleet
    round: OpenRound
    shares: Mapping[str, Elements] = field(repr=False)

    def run(self, write_model: Callable[[fixed_point.Reals], bytes]) -> Outcome:
        """`write_model` applies the mean update, makes the checkpoint durable, and returns its hash."""
        fleet, terms = self.fleet, self.round.terms
        try:
            total = fleet.recover(self.shares)
        except SharesDisagree:
            return SharesDisagree()
        sketch = Sketcher(self.round.sketch_key, fleet.sketch_shapes).sketch(total.secret)
        if not np.array_equal(sketch, from_bytes(self.round.sketch_sum)):
            return Unsound("the sum does not match the sum of the sketches")
        mean = fixed_point.decode_mean(total.secret, fleet.sizes, terms.scales, len(self.round.chosen))
        if reason := oversize(fleet.by_segment(fixed_point.norms(mean, fleet.sizes)), terms.bounds):
            return Unsound(f"the mean update is too large: {reason}")
        wrong = fleet.names(total.wrong)
        return Published(write_model(mean), sorted(self.shares.keys() - set(wrong)), wrong, total.verified)


def publish(fleet: Fleet, journal: Journal, outcome: Published, now: float) -> tuple[Journal, RoundRecord]:
    """Step 8."""
    assert journal.round is not None
    round_ = journal.round.but(wrong_rsus=journal.round.wrong_rsus + outcome.wrong_rsus)
    terms, chosen, verified = round_.terms, round_.chosen, outcome.verified and round_.sketches_verified
    publication = Publication(
        model=outcome.model,
        round=terms.number,
        previous_model=journal.models[0],
        cohort=len(chosen),
        scales=terms.scales,
    )
    blame = dict.fromkeys(chosen, 0.0) | round_.blame
    # One RSU could have made up what exactly t answers show, so they count against nobody.
    ended = _end(journal, blame if verified else {v: 0.0 for v in blame if not blame[v]}).but(
        rounds_published=journal.rounds_published + 1,
        models=[outcome.model, *journal.models][:RECENT_MODELS],
        publication=publication.SerializeToString(),
        bounds=[
            next_bound([entry.norms[s.name] for entry in chosen.values()], s.bound_floor, s.bound_ceiling)
            for s in fleet.segments
        ],
    )
    record = describe(fleet, round_, ended.standings, now)
    return ended, record.but(
        state="published", selected=list(chosen), rsus=outcome.rsus, verified=verified, model=outcome.model
    )


def abort(
    fleet: Fleet, journal: Journal, round_: OpenRound, reason: str, now: float
) -> tuple[Journal, RoundRecord]:
    """Verified sketches still convict, or a bad vehicle could abort round after round at no cost."""
    verified = round_.sketches_verified
    ended = _end(
        journal, {v: blame for v, blame in round_.blame.items() if verified and v in round_.rejected}
    )
    record = describe(fleet, round_, ended.standings, now)
    return ended, record.but(state="aborted", reason=reason, verified=verified)


def describe(fleet: Fleet, round_: OpenRound, standings: Mapping[str, Standing], now: float) -> RoundRecord:
    terms, listed = round_.terms, round_.listed
    heard = sorted(listed.keys() | round_.rejected.keys())
    return RoundRecord(
        number=terms.number,
        state="open",
        rejected=round_.rejected,
        absent=[] if round_.phase == "upload" else sorted(set(terms.invited) - set(heard)),
        scaled_down={vehicle: entry.scaled_down for vehicle, entry in listed.items() if entry.scaled_down},
        judges=list(terms.judges),
        wrong_rsus=round_.wrong_rsus,
        opened_at=terms.opened_at,
        seconds=round(now - terms.opened_at, 3),
        bounds=fleet.by_segment(terms.bounds),
        scores={
            vehicle: VehicleScore(
                reputation=standings.get(vehicle, Standing()).reputation,
                model_age=listed[vehicle].model_age if vehicle in listed else None,
                norms=listed[vehicle].norms if vehicle in listed else {},
                hybrid=listed[vehicle].scores if vehicle in listed else None,
                blame=round_.blame.get(vehicle),
            )
            for vehicle in heard
        },
    )


def _end(journal: Journal, blame: Mapping[str, float]) -> Journal:
    judged = {
        vehicle: journal.standings.get(vehicle, Standing()).after(share) for vehicle, share in blame.items()
    }
    return journal.but(round=None, standings=journal.standings | judged)
