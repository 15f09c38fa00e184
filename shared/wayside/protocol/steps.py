"""The reputation service's decisions, each a function from one journal state to the next."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from wayside.proto.v1.round_pb2 import Header, Publication, Terms
from wayside.protocol.fleet import MAX_COHORT, Fleet
from wayside.protocol.journal import Journal, Listed, OpenRound, RoundRecord, VehicleScore
from wayside.protocol.members import Member
from wayside.protocol.pace import Pace
from wayside.protocol.rounds import RECENT_MODELS
from wayside.protocol.wire import sign_message
from wayside.selection.norms import next_bound, oversize
from wayside.selection.reputation import Standing
from wayside.sharing import fixed_point
from wayside.sharing.field import Elements, combine, from_bytes
from wayside.sharing.recovery import Recovered, SharesDisagree, recover
from wayside.sharing.sketch import Sketcher, estimate_norms

Sketches = Mapping[bytes, bytes]
"""One RSU's share of each envelope's sketch, by the envelope's name; empty where it objects."""


def open_round(
    service: Member, journal: Journal, vehicles: Collection[str], pace: Pace, now: float
) -> Journal:
    """Step 1. The cap is the number invited, so the scales are as fine as this cohort allows."""
    invited = sorted(vehicles)[:MAX_COHORT]
    terms = Terms(
        run=service.fleet.run,
        number=journal.last_number + 1,
        models=journal.models,
        opened_at=now,
        deadline=now + pace.upload_s,
        cohort_cap=len(invited),
        bounds=journal.bounds,
        scales=[fixed_point.scale_for(bound, len(invited)) for bound in journal.bounds],
        invited=invited,
        rounds_published=journal.rounds_published,
        rounds_planned=pace.rounds or 0,
    )
    signed = sign_message(service.key, "round", terms).SerializeToString()
    return journal.but(last_number=terms.number, round=OpenRound(signed=signed, deadline=terms.deadline))


def close(
    round_: OpenRound,
    updates: Mapping[str, Mapping[bytes, Header]],
    excuses: Mapping[str, str],
    draw_key: Callable[[], bytes],
) -> OpenRound:
    """Step 3. The key is drawn only once the list is fixed, so no update can be made to suit it."""
    models = list(round_.terms.models)
    twice = sorted(vehicle for vehicle, sent in updates.items() if len(sent) > 1)
    listed = {
        vehicle: Listed(
            envelope=name, model_age=models.index(header.model), scaled_down=list(header.scaled_down)
        )
        for vehicle, sent in sorted(updates.items())
        for name, header in sent.items()
        if vehicle not in twice
    }
    rejected = {vehicle: f"it declined: {why}" for vehicle, why in excuses.items() if vehicle not in updates}
    rejected |= dict.fromkeys(twice, "it sent two different updates")
    return round_.but(phase="score", listed=listed, rejected=rejected, offenders=twice, sketch_key=draw_key())


def select(
    fleet: Fleet, round_: OpenRound, answers: Mapping[str, Sketches], revoked: Collection[str]
) -> OpenRound:
    """Steps 4 and 5. Raises `SharesDisagree` when a wrong sketch is detected and cannot be named."""
    terms, rejected, listed = round_.terms, dict(round_.rejected), dict(round_.listed)
    answers = _without_stallers(fleet, answers)
    for vehicle, entry in listed.items():
        if vehicle in revoked:
            rejected[vehicle] = "it was revoked"
        elif objectors := [rsu for rsu in sorted(answers) if not answers[rsu][entry.envelope]]:
            rejected[vehicle] = f"nobody could supply the seeds of {', '.join(objectors)}"
    scored = [vehicle for vehicle in listed if vehicle not in rejected]
    if not scored:
        return round_.but(rejected=rejected)
    recovered = _recover(
        fleet,
        {
            rsu: from_bytes(b"".join(answer[listed[v].envelope] for v in scored))
            for rsu, answer in answers.items()
        },
    )
    offenders, accepted = list(round_.offenders), []
    for vehicle, sketch in zip(scored, recovered.secret.reshape(len(scored), -1), strict=True):
        estimates = estimate_norms(sketch, fleet.sketch_shapes, terms.scales)
        listed[vehicle] = listed[vehicle].but(norms=_by_segment(fleet, estimates))
        if reason := oversize(listed[vehicle].norms, terms.bounds):
            rejected[vehicle] = reason
            offenders.append(vehicle)
        else:
            accepted.append(sketch)
    return round_.but(
        phase="seal",
        listed=listed,
        rejected=rejected,
        offenders=offenders,
        sketch_sum=combine(accepted, [1] * len(accepted)).tobytes() if accepted else b"",
        sketches_verified=recovered.verified,
        wrong_rsus=_names(fleet, recovered.wrong),
    )


def _without_stallers(fleet: Fleet, answers: Mapping[str, Sketches]) -> Mapping[str, Sketches]:
    """An objection drops the envelope, not the RSU, or a vehicle could make a round unverified.

    But one RSU that objects to everything must not abort rounds that the others can verify without it.
    """
    objected = {name for answer in answers.values() for name, share in answer.items() if not share}
    left = len(next(iter(answers.values()))) - len(objected)
    others = {rsu: answer for rsu, answer in answers.items() if all(answer.values())}
    return others if left < fleet.policy.smallest_cohort and len(others) > fleet.policy.threshold else answers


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
            total = _recover(fleet, self.shares)
        except SharesDisagree:
            return SharesDisagree()
        sketch = Sketcher(self.round.sketch_key, fleet.sketch_shapes).sketch(total.secret)
        if not np.array_equal(sketch, from_bytes(self.round.sketch_sum)):
            return Unsound("the sum does not match the sum of the sketches")
        mean = fixed_point.decode_mean(total.secret, fleet.sizes, terms.scales, len(self.round.chosen))
        if reason := oversize(_by_segment(fleet, fixed_point.norms(mean, fleet.sizes)), terms.bounds):
            return Unsound(f"the mean update is too large: {reason}")
        wrong = _names(fleet, total.wrong)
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
    ended = _end(journal, good=chosen, bad=round_.offenders if verified else ()).but(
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
    ended = _end(journal, good=(), bad=round_.offenders if verified else ())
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
        wrong_rsus=round_.wrong_rsus,
        opened_at=terms.opened_at,
        seconds=round(now - terms.opened_at, 3),
        bounds=_by_segment(fleet, terms.bounds),
        scores={
            vehicle: VehicleScore(
                reputation=standings.get(vehicle, Standing()).reputation,
                model_age=listed[vehicle].model_age if vehicle in listed else None,
                norms=listed[vehicle].norms if vehicle in listed else {},
            )
            for vehicle in heard
        },
    )


def _end(journal: Journal, good: Collection[str], bad: Collection[str]) -> Journal:
    judged = {
        vehicle: journal.standings.get(vehicle, Standing()).after(offended=vehicle in bad)
        for vehicle in (*good, *bad)
    }
    return journal.but(round=None, standings=journal.standings | judged)


def _recover(fleet: Fleet, shares: Mapping[str, Elements]) -> Recovered:
    return recover({fleet.points[rsu]: share for rsu, share in shares.items()}, fleet.policy.threshold)


def _names(fleet: Fleet, points: Sequence[int]) -> list[str]:
    return [fleet.rsus[point - 1].name for point in points]


def _by_segment(fleet: Fleet, values: Sequence[float]) -> dict[str, float]:
    return {segment.name: value for segment, value in zip(fleet.segments, values, strict=True)}
