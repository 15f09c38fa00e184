"""The envelope: a masked update, each RSU's sealed seeds, and a signed header that commits to them all."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from wayside.proto.v1.round_pb2 import KIND_GRADIENT, KIND_UPDATE, Header, Kind, Label, Manifest, Receipt
from wayside.protocol.fleet import Fleet
from wayside.protocol.members import Member
from wayside.protocol.rounds import Round
from wayside.protocol.sealing import judge_key, own_key, seal, unseal
from wayside.protocol.wire import Refused, digest, open_message, sign_message, verify
from wayside.sharing import fixed_point
from wayside.sharing.field import Elements, from_bytes
from wayside.sharing.pads import SEED_BYTES, new_seed
from wayside.sharing.shares import mask, unmask

MAX_MANIFEST_BYTES = 64 * 1024
"""Room for 5 of 9, the largest scheme, with the largest committee."""


class NotFinite(Exception):
    """Training gave NaN or infinity, which a vehicle never shares."""


@dataclass(frozen=True)
class Envelope:
    manifest: Manifest = field(repr=False)
    body: bytes | memoryview = field(repr=False)


def envelope_name(label: Label) -> bytes:
    return digest(label.header.payload)


def seal_update(
    vehicle: Member,
    round_: Round,
    update: fixed_point.Reals,
    model: bytes,
    now: float,
    damping: float = 1.0,
    kind: Kind.ValueType = KIND_UPDATE,
    body: Elements | None = None,
    dither: bytes | None = None,
) -> Envelope:
    """Share `damping * update`, with any segment above its bound scaled down and declared.

    Of a gradient, only each segment's direction is shared. `dither` seeds the rounding, never the pads.
    """
    fleet, terms = vehicle.fleet, round_.terms
    scales, scaled_down = [], []
    norms = fixed_point.norms(update, fleet.sizes)
    for segment, norm, bound, scale in zip(fleet.segments, norms, terms.bounds, terms.scales, strict=True):
        if not math.isfinite(norm):
            raise NotFinite(f"the update holds NaN or infinity in its {segment.name} segment")
        if kind == KIND_UPDATE and damping * norm > bound:
            scaled_down.append(segment.name)
        is_fitted = segment.name in scaled_down or (kind == KIND_GRADIENT and norm > 0)
        scales.append(scale * (bound / norm if is_fitted else damping))
    header = Header(kind=kind, made_at=now, model=model, scaled_down=scaled_down)
    elements = fixed_point.encode(update, fleet.sizes, scales, body, dither)
    return seal_elements(vehicle, round_, elements, header)


def seal_elements(vehicle: Member, round_: Round, elements: Elements, header: Header) -> Envelope:
    """Mask `elements` in place under fresh seeds, and complete and sign the header."""
    fleet = vehicle.fleet
    seeds = [new_seed() for _ in fleet.scheme.sets]
    mask(elements, seeds)
    bundles = [
        seal(
            b"".join(seeds[number] for number in fleet.scheme.seeds_of(fleet.points[rsu.name])),
            rsu.sealing_key,
            _bundle_context(fleet, round_.hash, vehicle.name, rsu.name),
        )
        for rsu in fleet.rsus
    ]
    # With every seed a judge unmasks the one upload, so what it tests is what the RSUs sum.
    for judge, label in zip(round_.terms.judges, round_.terms.committee, strict=False):
        key = judge_key(vehicle, judge, label, header.made_at)
        context = _bundle_context(fleet, round_.hash, vehicle.name, judge)
        bundles.append(seal(b"".join(seeds), key, context))
    if fleet.policy.scoring == "committee":
        header.sealing_key = own_key(vehicle).public_key().public_bytes_raw()
    body = elements.data.cast("B")
    header.vehicle, header.body_hash = vehicle.name, digest(body)
    header.round, header.round_number = round_.hash, round_.terms.number
    header.bundle_hashes[:], header.seed_hashes[:] = map(digest, bundles), map(digest, seeds)
    label = Label(header=sign_message(vehicle.key, "header", header), certificate=vehicle.certificate)
    return Envelope(Manifest(label=label, bundles=bundles), body)


def read_label(reader: Member, round_: Round, label: Label, now: float) -> Header:
    """The header, if a current vehicle signed it for this round."""
    fleet = reader.fleet
    if label.ByteSize() > MAX_MANIFEST_BYTES:
        raise Refused(f"the envelope's header is larger than {MAX_MANIFEST_BYTES} bytes")
    author = reader.trust.identify(label.certificate, "vehicle", now)
    header = open_message(author.key, "header", label.header, Header)
    if header.vehicle != author.name:
        raise Refused(f"{author.name} signed a header in another vehicle's name")
    if (header.round, header.round_number) != (round_.hash, round_.terms.number):
        raise Refused(f"the envelope names another signed round than round {round_.terms.number}")
    if header.vehicle not in round_.invited:
        raise Refused(f"{header.vehicle} is not invited to round {round_.terms.number}")
    if header.kind not in (KIND_UPDATE, KIND_GRADIENT):
        raise Refused("the envelope is neither an update nor a gradient")
    if round_.model_age(header.model) is None:
        raise Refused("the envelope was not trained from one of the last published models")
    if not header.made_at >= round_.terms.opened_at - fleet.policy.clock_skew_s:
        raise Refused(f"the envelope is dated before its round opened: check the clock of {header.vehicle}")
    bundles = len(fleet.rsus) + len(round_.terms.committee)
    if (len(header.bundle_hashes), len(header.seed_hashes)) != (bundles, len(fleet.scheme.sets)):
        raise Refused("the envelope does not commit to one bundle for each RSU and one seed for each set")
    if not set(header.scaled_down) <= {segment.name for segment in fleet.segments}:
        raise Refused("the envelope names a segment that the model does not have")
    return header


def read_manifest(reader: Member, round_: Round, manifest: Manifest, now: float) -> Header:
    if manifest.ByteSize() > MAX_MANIFEST_BYTES:
        raise Refused(f"the envelope's manifest is larger than {MAX_MANIFEST_BYTES} bytes")
    header = read_label(reader, round_, manifest.label, now)
    if list(map(digest, manifest.bundles)) != list(header.bundle_hashes):
        raise Refused("the envelope's bundles do not match its header")
    return header


def open_bundle(rsu: Member, header: Header, bundles: Sequence[bytes]) -> dict[int, bytes]:
    """Those of this RSU's seeds that its bundle truly holds; a bad vehicle may have left any out."""
    assert rsu.sealing_key is not None
    point = rsu.fleet.points[rsu.name]
    context = _bundle_context(rsu.fleet, header.round, header.vehicle, rsu.name)
    content = unseal(bundles[point - 1], rsu.sealing_key, context)
    return _seeds_in(header, content, rsu.fleet.scheme.seeds_of(point))


def open_envelope(judge: Member, round_: Round, envelope: Envelope, now: float) -> Elements:
    """The update itself, for a member of the round's committee."""
    fleet, header = judge.fleet, read_manifest(judge, round_, envelope.manifest, now)
    bundle = envelope.manifest.bundles[len(fleet.rsus) + list(round_.terms.judges).index(judge.name)]
    content = unseal(bundle, own_key(judge), _bundle_context(fleet, round_.hash, header.vehicle, judge.name))
    seeds = _seeds_in(header, content, range(len(fleet.scheme.sets)))
    if len(seeds) < len(fleet.scheme.sets):
        raise Refused(f"{header.vehicle} did not seal its seeds to {judge.name}")
    if len(envelope.body) != fleet.body_bytes or digest(envelope.body) != header.body_hash:
        raise Refused("the envelope's body does not match its header")
    return unmask(from_bytes(envelope.body), list(seeds.values()))


def _seeds_in(header: Header, content: bytes, numbers: Sequence[int]) -> dict[int, bytes]:
    return true_seeds(
        header, {n: content[i * SEED_BYTES : (i + 1) * SEED_BYTES] for i, n in enumerate(numbers)}
    )


def true_seeds(header: Header, seeds: Mapping[int, bytes]) -> dict[int, bytes]:
    """Seeds that match the header's hashes are the same at every RSU, so all shares lie on one polynomial."""
    committed = dict(enumerate(header.seed_hashes))
    return {
        n: seed for n, seed in seeds.items() if len(seed) == SEED_BYTES and committed.get(n) == digest(seed)
    }


def check_receipt(fleet: Fleet, receipt: Receipt) -> None:
    if len(receipt.signatures) < fleet.copies:
        raise Refused(f"the receipt has {len(receipt.signatures)} signatures, and needs {fleet.copies}")
    for rsu, signature in receipt.signatures.items():
        verify(fleet.rsu(rsu).key, "receipt", envelope_name(receipt.label), signature)


def _bundle_context(fleet: Fleet, round_hash: bytes, vehicle: str, reader: str) -> bytes:
    """HPKE here takes no associated data, so `info` ties a bundle to its place."""
    return f"wayside 1 bundle {fleet.run} {round_hash.hex()} {vehicle} {reader}".encode()
