"""Signed rounds and notices, as those who receive them check them against the fleet file."""

from dataclasses import dataclass
from functools import cached_property

from wayside.proto.v1.round_pb2 import Notice, Publication, Signed, SketchRequest, Terms
from wayside.protocol.fleet import MAX_COHORT, Fleet
from wayside.protocol.wire import Refused, digest, open_message
from wayside.sharing.fixed_point import scale_for

RECENT_MODELS = 8
"""An update may come from the newest model, or from one up to seven rounds older."""


@dataclass(frozen=True)
class Round:
    hash: bytes
    terms: Terms

    @classmethod
    def read(cls, fleet: Fleet, signed: Signed) -> "Round":
        terms = open_message(fleet.service_key, "round", signed, Terms)
        _check_terms(fleet, terms)
        return cls(digest(signed.payload), terms)

    @cached_property
    def invited(self) -> frozenset[str]:
        """Looking a name up in the terms' own list takes as long as the cohort is large."""
        return frozenset(self.terms.invited)

    def model_age(self, model: bytes) -> int | None:
        return next((age for age, recent in enumerate(self.terms.models) if recent == model), None)


@dataclass(frozen=True)
class Bulletin:
    """A notice that passed its checks."""

    signed: Signed
    revision: int
    publication: Publication
    round: Round | None
    uploads_open: bool
    deny_list: Signed | None
    listing: SketchRequest | None

    @classmethod
    def read(cls, fleet: Fleet, signed: Signed) -> "Bulletin":
        notice = open_message(fleet.service_key, "notice", signed, Notice)
        if notice.run != fleet.run:
            raise Refused("the notice belongs to another run")
        return cls(
            signed,
            notice.revision,
            notice.publication,
            Round.read(fleet, notice.round) if notice.HasField("round") else None,
            notice.uploads_open,
            notice.deny_list if notice.HasField("deny_list") else None,
            notice.listing if notice.HasField("listing") else None,
        )


def _check_terms(fleet: Fleet, terms: Terms) -> None:
    if terms.run != fleet.run:
        raise Refused("the round belongs to another run")
    if not fleet.policy.smallest_cohort <= terms.cohort_cap <= MAX_COHORT:
        raise Refused(
            f"the round's cohort cap of {terms.cohort_cap} is outside the fleet's limits, "
            f"{fleet.policy.smallest_cohort} to {MAX_COHORT}"
        )
    if len(terms.invited) > MAX_COHORT:
        raise Refused(f"the round invites {len(terms.invited)} vehicles; the limit is {MAX_COHORT}")
    if not 1 <= len(terms.models) <= RECENT_MODELS:
        raise Refused(f"the round must name 1 to {RECENT_MODELS} models")
    if len(terms.judges) > fleet.policy.judges or not set(terms.judges) <= set(terms.invited):
        raise Refused(f"the round's judges must be at most {fleet.policy.judges} of its vehicles")
    if len(terms.committee) != (len(terms.judges) if fleet.policy.scoring == "committee" else 0):
        raise Refused(f"the round's committee does not fit the fleet's {fleet.policy.scoring} scoring")
    if not len(terms.bounds) == len(terms.scales) == len(fleet.segments):
        raise Refused("the round must state one bound and one scale for each segment")
    for segment, bound, scale in zip(fleet.segments, terms.bounds, terms.scales, strict=True):
        if not segment.bound_floor <= bound <= segment.bound_ceiling:
            raise Refused(f"the round's bound for {segment.name} is outside the fleet file's limits")
        if scale != scale_for(bound, terms.cohort_cap):
            raise Refused(f"the round's scale for {segment.name} does not fit its bound and cohort cap")
