"""Who is who: certificates that name a role and an id, and the CA's deny list."""

import functools
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal, cast

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from wayside.errors import InputError
from wayside.proto.v1.round_pb2 import DenyList, Signed
from wayside.protocol.wire import Refused, SigningKey, VerifyingKey, open_message, sign_message

Role = Literal["vehicle", "rsu", "reputation"]

DAY = 86_400
CERTIFICATE_DAYS = 365
_CA_DAYS = 20 * 365
_BACKDATING = 3_600
_NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")


def dns_name(name: str, role: Role) -> str:
    return f"{name}.{role}.wayside"


def new_key() -> SigningKey:
    return ec.generate_private_key(ec.SECP256R1())


def key_bytes(key: VerifyingKey) -> bytes:
    return key.public_bytes(serialization.Encoding.X962, serialization.PublicFormat.CompressedPoint)


@functools.lru_cache(maxsize=64)
def key_from_bytes(point: bytes) -> VerifyingKey:
    return ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), point)


@dataclass(frozen=True)
class Identity:
    name: str
    role: Role
    key: VerifyingKey
    valid_from: float
    valid_until: float


@dataclass(frozen=True)
class Authority:
    """The fleet CA. Its key stays offline: no running service holds it."""

    key: SigningKey = field(repr=False)
    certificate: x509.Certificate

    @classmethod
    def create(cls, now: float) -> "Authority":
        key, subject = new_key(), _subject(f"Wayside fleet CA {secrets.token_hex(4)}")
        builder = _builder(subject, subject, key.public_key(), now, _CA_DAYS)
        builder = builder.add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        return cls(key, builder.sign(key, hashes.SHA256()))

    def issue(
        self, name: str, role: Role, key: VerifyingKey, now: float, days: float = CERTIFICATE_DAYS
    ) -> x509.Certificate:
        if not _NAME.fullmatch(name):
            raise InputError(f"{name!r} cannot name a member: use up to 63 of a-z, 0-9 and inner hyphens")
        # Only RSUs serve, so no other certificate can pass for a server's.
        uses = [ExtendedKeyUsageOID.CLIENT_AUTH] + [ExtendedKeyUsageOID.SERVER_AUTH] * (role == "rsu")
        return (
            _builder(_subject(name), self.certificate.subject, key, now, days)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(x509.SubjectAlternativeName([x509.DNSName(dns_name(name, role))]), critical=False)
            .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
            .sign(self.key, hashes.SHA256())
        )

    def deny(self, names: Iterable[str]) -> Signed:
        return sign_message(self.key, "deny list", DenyList(names=sorted(names)))


class Trust:
    """One member's view of the fleet CA and of whom it has revoked."""

    def __init__(self, ca: x509.Certificate) -> None:
        self.ca = ca
        self.key = cast(VerifyingKey, ca.public_key())
        self.revoked: frozenset[str] = frozenset()

    def read_deny_list(self, signed: Signed) -> frozenset[str]:
        return frozenset(open_message(self.key, "deny list", signed, DenyList).names)

    def adopt(self, deny_list: Signed) -> None:
        """Revocation is for good, so a replayed older list restores nobody."""
        self.revoked |= self.read_deny_list(deny_list)

    def identify(self, certificate: bytes, role: Role, now: float) -> Identity:
        """The holder of a DER certificate, who must be a current member in this role."""
        identity = read_certificate(self.ca, certificate)
        if identity.role != role:
            raise Refused(f"the certificate of {identity.name} has the role {identity.role}, not {role}")
        if now < identity.valid_from:
            raise Refused(f"the certificate of {identity.name} is not valid yet: check the clock")
        if now > identity.valid_until:
            day = datetime.fromtimestamp(identity.valid_until, UTC).date()
            raise Refused(f"the certificate of {identity.name} expired on {day}: run `wayside renew`")
        if identity.name in self.revoked:
            raise Refused(f"{identity.name} is revoked")
        return identity


@functools.lru_cache(maxsize=4096)
def read_certificate(ca: x509.Certificate, der: bytes) -> Identity:
    """What a certificate from this CA says, whether or not it still holds."""
    try:
        certificate = x509.load_der_x509_certificate(der)
        certificate.verify_directly_issued_by(ca)
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (ValueError, TypeError, InvalidSignature, x509.InvalidVersion, x509.ExtensionNotFound):
        raise Refused("the certificate was not issued by this fleet's CA") from None
    name, role, _ = names.get_values_for_type(x509.DNSName)[0].split(".")
    return Identity(
        name,
        cast(Role, role),
        cast(VerifyingKey, certificate.public_key()),
        certificate.not_valid_before_utc.timestamp(),
        certificate.not_valid_after_utc.timestamp(),
    )


def _subject(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])


def _builder(
    subject: x509.Name, issuer: x509.Name, key: VerifyingKey, now: float, days: float
) -> x509.CertificateBuilder:
    return x509.CertificateBuilder(
        issuer_name=issuer,
        subject_name=subject,
        public_key=key,
        serial_number=x509.random_serial_number(),
        not_valid_before=datetime.fromtimestamp(now - _BACKDATING, UTC).replace(tzinfo=None),
        not_valid_after=datetime.fromtimestamp(now + days * DAY, UTC).replace(tzinfo=None),
    )
