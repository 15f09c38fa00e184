"""What bad vehicles send, what lying RSUs answer, and what a prying service asks."""

import math

import numpy as np

from wayside.proto.v1.round_pb2 import KIND_UPDATE, Header, SketchRequest, SketchShare, SumRequest
from wayside.protocol.envelope import seal_elements
from wayside.protocol.wire import digest, parse, sign_message
from wayside.sharing import fixed_point
from wayside.sharing.field import P, from_bytes
from wayside.sharing.sketch import Sketcher

_SHOVE = 0x2545F491
# Every Lagrange denominator divides this, so the recovered sum moves a little, and not across the field.
_NUDGE = math.factorial(8)


def _seal_unchecked(vehicle, duty, now, elements):
    return seal_elements(
        vehicle, duty.round, elements, Header(kind=KIND_UPDATE, made_at=now, model=duty.model)
    )


def _garbage(vehicle, duty, now, _):
    return _seal_unchecked(
        vehicle, duty, now, np.random.default_rng().integers(P, size=duty.update.size, dtype="u4")
    )


def _oversize(vehicle, duty, now, _):
    terms, sizes = duty.round.terms, vehicle.fleet.sizes
    norms = fixed_point.norms(duty.update, sizes)
    scales = [
        5 * bound / norm * scale for bound, norm, scale in zip(terms.bounds, norms, terms.scales, strict=True)
    ]
    return _seal_unchecked(vehicle, duty, now, fixed_point.encode(duty.update, sizes, scales))


def _bad_bundles(vehicle, duty, now, rsus):
    envelope = duty.seal(vehicle, now)
    manifest = envelope.manifest
    header = parse(Header, manifest.label.header.payload)
    for rsu in rsus:
        place = vehicle.fleet.points[rsu] - 1
        manifest.bundles[place] = manifest.bundles[place][::-1]
        header.bundle_hashes[place] = digest(manifest.bundles[place])
    manifest.label.header.CopyFrom(sign_message(vehicle.key, "header", header))
    return envelope


def _withheld_seeds(vehicle, duty, now, _):
    return _bad_bundles(vehicle, duty, now, vehicle.fleet.points)


SEALS = {
    "garbage": _garbage,
    "oversize": _oversize,
    "bad-bundle": _bad_bundles,
    "withhold-seeds": _withheld_seeds,
}
UNSOUND = ("garbage", "oversize")


def false_share(share):
    return (share + np.uint32(_SHOVE)) % np.uint32(P)


def false_sketches(shares):
    """Frames the first vehicle on the list as a sender of garbage."""
    first, *rest = shares
    return [
        SketchShare(envelope=first.envelope, elements=false_share(from_bytes(first.elements)).tobytes()),
        *rest,
    ]


def crafty_share(share, sketch_key, fleet):
    """Moves two values that cancel in every row of the sketch, so that only another RSU can expose it."""
    _, slots = next(Sketcher(sketch_key, fleet.sketch_shapes).slots())
    places = np.ravel_multi_index(slots, [int(slots.max()) + 1] * len(slots))
    order = np.argsort(places)
    pair = np.flatnonzero(np.diff(places[order]) == 0)[0]
    up, down = order[pair : pair + 2]
    moved = share.copy()
    moved[up], moved[down] = (int(share[up]) + _NUDGE) % P, (int(share[down]) - _NUDGE) % P
    return moved


def altered(question):
    """Another key for the same list, or the same set without one update."""
    if isinstance(question, SketchRequest):
        return SketchRequest(round=question.round, envelopes=question.envelopes, key=digest(question.key))
    return SumRequest(round=question.round, envelopes=question.envelopes[1:])
