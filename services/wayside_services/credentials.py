"""A member's keys, certificate and fleet file on disk, checked against each other when they are read."""

import hashlib
import secrets
import time
from pathlib import Path
from typing import TypeVar

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from wayside.errors import InputError
from wayside.files import write_atomically
from wayside.protocol.fleet import Fleet
from wayside.protocol.identity import Role, Trust, key_bytes
from wayside.protocol.members import Member
from wayside.protocol.wire import Refused, SigningKey
from wayside_services.folders import MemberFolder

Key = TypeVar("Key")


def load_member(folder: MemberFolder, role: Role) -> Member:
    trust = Trust(read_certificate(folder.ca_certificate))
    certificate = certificate_der(folder)
    try:
        identity = trust.identify(certificate, role, time.time())
    except Refused as refusal:
        raise InputError(f"{folder.certificate}: {refusal}") from None
    key = read_key(folder.key, SigningKey)  # type: ignore[type-abstract]
    if key.public_key() != identity.key:
        raise InputError(f"{folder.key} is not the key of {folder.certificate}")
    member = Member(identity.name, load_fleet(folder), trust, certificate, key)
    if role == "rsu":
        member.sealing_key = read_key(folder.sealing_key, X25519PrivateKey)  # type: ignore[type-abstract]
        listed = member.fleet.rsu(member.name)
        keys = key_bytes(identity.key), member.sealing_key.public_key().public_bytes_raw()
        if (listed.signing_key, listed.sealing_key) != keys:
            raise InputError(
                f"the keys in {folder.path} are not those that the fleet file lists for {member.name}"
            )
    return member


def load_fleet(folder: MemberFolder) -> Fleet:
    ca_key = Trust(read_certificate(folder.ca_certificate)).key
    try:
        return Fleet.from_signed_json(folder.fleet_file.read_bytes(), ca_key)
    except InputError as error:
        raise InputError(f"{folder.fleet_file}: {error}") from None


def save_member(folder: MemberFolder, member: Member, ca: x509.Certificate, fleet_file: bytes) -> None:
    write_key(folder.key, member.key)
    if member.sealing_key is not None:
        write_key(folder.sealing_key, member.sealing_key)
    write_certificate(folder.ca_certificate, ca)
    write_atomically(folder.fleet_file, fleet_file)
    write_certificate(folder.certificate, x509.load_der_x509_certificate(member.certificate))


def certificate_der(folder: MemberFolder) -> bytes:
    return read_certificate(folder.certificate).public_bytes(serialization.Encoding.DER)


def read_certificate(path: Path) -> x509.Certificate:
    try:
        return x509.load_pem_x509_certificate(_read(path))
    except ValueError:
        raise InputError(f"{path} is not a PEM certificate") from None


def write_certificate(path: Path, certificate: x509.Certificate) -> None:
    write_atomically(path, certificate.public_bytes(serialization.Encoding.PEM))


def read_key(path: Path, kind: type[Key]) -> Key:
    try:
        key = serialization.load_pem_private_key(_read(path), password=None)
    except (ValueError, TypeError):
        raise InputError(f"{path} is not an unencrypted PEM key") from None
    if not isinstance(key, kind):
        raise InputError(f"{path} holds the wrong kind of key")
    return key


def write_key(path: Path, key: SigningKey | X25519PrivateKey) -> None:
    pem = key.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    write_atomically(path, pem, private=True)


def set_redis_password(service_settings: Path, redis_settings: Path) -> None:
    """Redis gets only the password's hash, so its file may be readable by whichever user its image has."""
    if service_settings.exists() and redis_settings.exists():
        return
    password = secrets.token_hex(32)
    redis_settings.unlink(missing_ok=True)  # So that no interruption leaves a pair that disagrees.
    write_atomically(service_settings, f'store = "redis://:{password}@redis:6379/0"\n'.encode(), private=True)
    rule = f"user default on #{hashlib.sha256(password.encode()).hexdigest()} ~* &* +@all\n"
    write_atomically(redis_settings, rule.encode())


def _read(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"{path} is missing: name a folder that `wayside init` or `wayside enrol` wrote")
    return path.read_bytes()
