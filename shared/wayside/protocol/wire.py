"""Hashes, signatures and parsing: the ground rules for anything that a peer sends."""

from typing import Annotated, Literal, TypeVar

from blake3 import blake3
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from google.protobuf.message import DecodeError, Message
from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer

from wayside.proto.v1.round_pb2 import Signed

SigningKey = ec.EllipticCurvePrivateKey
VerifyingKey = ec.EllipticCurvePublicKey
Purpose = Literal["fleet file", "deny list", "notice", "round", "header", "receipt", "review"]
"""Signed along with the bytes, so that a signature made for one purpose serves no other."""

Parsed = TypeVar("Parsed", bound=Message)

Hex = Annotated[
    bytes,
    BeforeValidator(lambda value: bytes.fromhex(value) if isinstance(value, str) else value),
    PlainSerializer(bytes.hex, return_type=str, when_used="json"),
]

_ECDSA = ec.ECDSA(hashes.SHA256())


class Refused(Exception):
    """The peer's fault: it sent or asked for something that the protocol forbids."""


class Stored(BaseModel):
    """Immutable data that is kept as JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def digest(content: bytes | bytearray | memoryview) -> bytes:
    return blake3(content).digest()


def sign(key: SigningKey, purpose: Purpose, payload: bytes) -> bytes:
    return key.sign(_in_context(purpose, payload), _ECDSA)


def verify(key: VerifyingKey, purpose: Purpose, payload: bytes, signature: bytes) -> None:
    try:
        key.verify(signature, _in_context(purpose, payload), _ECDSA)
    except InvalidSignature:
        raise Refused(f"the {purpose} is wrongly signed") from None


def sign_message(key: SigningKey, purpose: Purpose, message: Message) -> Signed:
    payload = message.SerializeToString()
    return Signed(payload=payload, signature=sign(key, purpose, payload))


def open_message(key: VerifyingKey, purpose: Purpose, signed: Signed, kind: type[Parsed]) -> Parsed:
    verify(key, purpose, signed.payload, signed.signature)
    return parse(kind, signed.payload)


def parse(kind: type[Parsed], payload: bytes) -> Parsed:
    try:
        return kind.FromString(payload)
    except DecodeError:
        raise Refused(f"malformed {kind.__name__}") from None


def _in_context(purpose: Purpose, payload: bytes) -> bytes:
    return f"wayside 1 {purpose}\0".encode() + payload
