"""HPKE, and the keys of the members that the fleet file does not list."""

from blake3 import blake3
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from wayside.proto.v1.round_pb2 import Header, Label
from wayside.protocol.members import Member
from wayside.protocol.wire import Refused, open_message

_HPKE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)


def seal(content: bytes, key: bytes, context: bytes) -> bytes:
    """Empty if `key` is no key: a bad judge must not stop a vehicle from sharing."""
    try:
        return _HPKE.encrypt(content, X25519PublicKey.from_public_bytes(key), context)
    except ValueError:
        return b""


def unseal(sealed: bytes, key: X25519PrivateKey, context: bytes) -> bytes:
    """Empty unless it was sealed to this key in this context."""
    try:
        return _HPKE.decrypt(sealed, key, context)
    except (InvalidTag, ValueError):
        return b""


def own_key(member: Member) -> X25519PrivateKey:
    """Derived from the signing key, so that a member has one secret to keep."""
    secret = member.key.private_numbers().private_value.to_bytes(32)
    return X25519PrivateKey.from_private_bytes(
        blake3(secret, derive_key_context="wayside 1 sealing key").digest()
    )


def judge_key(reader: Member, judge: str, label: Label, now: float) -> bytes:
    """Empty unless this current vehicle signed it. Else the service could name a key of its own."""
    try:
        identity = reader.trust.identify(label.certificate, "vehicle", now)
        key = open_message(identity.key, "header", label.header, Header).sealing_key
    except Refused:
        return b""
    return key if identity.name == judge else b""
