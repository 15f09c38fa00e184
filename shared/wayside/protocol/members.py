"""Each member's secrets, and the founding of a fleet."""

import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding

from wayside.checkpoint import Checkpoint
from wayside.errors import InputError
from wayside.protocol.fleet import MAX_MODEL_BYTES, Fleet, Policy, Rsu
from wayside.protocol.identity import Authority, Role, Trust, key_bytes, new_key
from wayside.protocol.layout import MAX_SEGMENTS, plan_segments
from wayside.protocol.wire import SigningKey

REPUTATION = "reputation"


@dataclass
class Member:
    """All that one service knows at its start. The certificate changes when it is renewed."""

    name: str
    fleet: Fleet
    trust: Trust
    certificate: bytes = field(repr=False)
    key: SigningKey = field(repr=False)
    sealing_key: X25519PrivateKey | None = field(default=None, repr=False)
    """Only an RSU has one."""


@dataclass(frozen=True)
class Founding:
    authority: Authority
    fleet: Fleet
    reputation: Member
    rsus: list[Member]


def found_fleet(
    policy: Policy,
    addresses: Sequence[str],
    model: Checkpoint,
    heads: Mapping[str, Sequence[str]],
    task: str,
    task_options: Mapping[str, str],
    now: float,
    *,
    frozen: Collection[str] = (),
    tied: Mapping[str, str] | None = None,
) -> Founding:
    policy.check(len(addresses))
    if (model_bytes := len(model.to_bytes())) > MAX_MODEL_BYTES:
        raise InputError(f"the model takes {model_bytes} bytes; the limit is {MAX_MODEL_BYTES}")
    if len(segments := plan_segments(model.tensors, heads, frozen, tied)) > MAX_SEGMENTS:
        raise InputError(f"the task names {len(segments)} segments; the limit is {MAX_SEGMENTS}")
    authority, service_key = Authority.create(now), new_key()
    keys = {
        f"rsu-{point}": (new_key(), X25519PrivateKey.generate()) for point in range(1, len(addresses) + 1)
    }
    fleet = Fleet(
        run=secrets.token_hex(8),
        policy=policy,
        rsus=[
            Rsu(
                name=name,
                address=address,
                signing_key=key_bytes(key.public_key()),
                sealing_key=sealing_key.public_key().public_bytes_raw(),
            )
            for (name, (key, sealing_key)), address in zip(keys.items(), addresses, strict=True)
        ],
        reputation_key=key_bytes(service_key.public_key()),
        task=task,
        task_options=dict(task_options),
        largest_model_bytes=model_bytes,
        segments=segments,
    )
    return Founding(
        authority,
        fleet,
        _member(authority, fleet, REPUTATION, "reputation", now, service_key),
        [_member(authority, fleet, name, "rsu", now, *pair) for name, pair in keys.items()],
    )


def enrol_vehicle(authority: Authority, fleet: Fleet, name: str, now: float) -> Member:
    """A certificate is all that makes a vehicle a member, so a running fleet needs no telling."""
    if name == REPUTATION or name in fleet.points:
        raise InputError(f"{name} is the name of one of the fleet's services")
    return _member(authority, fleet, name, "vehicle", now, new_key())


def _member(
    authority: Authority,
    fleet: Fleet,
    name: str,
    role: Role,
    now: float,
    key: SigningKey,
    sealing_key: X25519PrivateKey | None = None,
) -> Member:
    certificate: x509.Certificate = authority.issue(name, role, key.public_key(), now)
    trust = Trust(authority.certificate)
    return Member(name, fleet, trust, certificate.public_bytes(Encoding.DER), key, sealing_key)
