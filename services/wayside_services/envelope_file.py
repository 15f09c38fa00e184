"""An envelope on disk: a version mark, the manifest's length, the manifest, the body."""

import struct
from io import RawIOBase
from pathlib import Path

from wayside.proto.v1.round_pb2 import Header, Manifest
from wayside.protocol.envelope import MAX_MANIFEST_BYTES, Envelope
from wayside.protocol.wire import Refused, digest, parse
from wayside_services.uncached import Writer, atomic_writer

_MARK = b"wayside envelope 1\n"
_LENGTH = struct.Struct("<I")


def write_manifest(file: Writer, manifest: Manifest) -> None:
    content = manifest.SerializeToString()
    file.write(_MARK + _LENGTH.pack(len(content)) + content)


def read_manifest(file: RawIOBase) -> Manifest:
    """Leaves the file at the start of the body."""
    mark, length = file.read(len(_MARK)), file.read(_LENGTH.size)
    if mark != _MARK or len(length) != _LENGTH.size:
        raise Refused("not an envelope file")
    return parse(Manifest, file.read(min(_LENGTH.unpack(length)[0], MAX_MANIFEST_BYTES)))


def save_envelope(path: Path, envelope: Envelope) -> None:
    with atomic_writer(path) as file:
        write_manifest(file, envelope.manifest)
        file.write(envelope.body)


def load_envelope(path: Path) -> Envelope | None:
    """None unless a whole envelope is there."""
    try:
        with path.open("rb", buffering=0) as file:
            envelope = Envelope(read_manifest(file), file.readall())
        header = parse(Header, envelope.manifest.label.header.payload)
    except (FileNotFoundError, Refused):
        return None
    return envelope if digest(envelope.body) == header.body_hash else None
