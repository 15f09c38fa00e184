"""A committee member's review: signed by the member, and sealed to the reputation service."""

import math
from collections.abc import Sequence

from wayside.proto.v1.round_pb2 import Finding, Review, SealedReview, Signed
from wayside.protocol.members import Member
from wayside.protocol.rounds import Round
from wayside.protocol.sealing import own_key, seal, unseal
from wayside.protocol.wire import Refused, open_message, parse, sign_message

WORST_GAIN = -10.0
"""For a model whose loss is not a number. No gain counts for more than this, either way."""


def seal_review(judge: Member, round_: Round, findings: Sequence[Finding]) -> SealedReview:
    signed = sign_message(judge.key, "review", Review(round=round_.hash, findings=findings))
    content = seal(signed.SerializeToString(), round_.terms.review_key, _context(round_, judge.name))
    return SealedReview(round=round_.hash, content=content)


def open_review(service: Member, round_: Round, judge: str, sealed: SealedReview, now: float) -> Review:
    labels = dict(zip(round_.terms.judges, round_.terms.committee, strict=False))
    if judge not in labels or sealed.round != round_.hash:
        raise Refused(f"{judge} is not on this round's committee")
    key = service.trust.identify(labels[judge].certificate, "vehicle", now).key
    signed = parse(Signed, unseal(sealed.content, own_key(service), _context(round_, judge)))
    review = open_message(key, "review", signed, Review)
    if review.round != round_.hash:
        raise Refused("the review is of another round")
    return review


def gains_of(finding: Finding) -> dict[str, float]:
    return {
        head: WORST_GAIN if math.isnan(gain) else min(max(gain, WORST_GAIN), -WORST_GAIN)
        for head, gain in finding.gains.items()
    }


def _context(round_: Round, judge: str) -> bytes:
    return f"wayside 1 review {round_.hash.hex()} {judge}".encode()
