"""Our framing of chunks must read and write exactly as protobuf does."""

from google.protobuf.message import DecodeError

from wayside.proto.v1.rsu_pb2 import Chunk, EnvelopePart
from wayside_services.chunks import chunks_of, reading, writing

SEEDS = [Chunk(content=bytes(size)).SerializeToString() for size in (1, 127, 128, 16_000)]
SEEDS.append(EnvelopePart(manifest={"bundles": [b"sealed"]}).SerializeToString())


def _content(parse, wire):
    try:
        return bytes(parse(wire).content)
    except DecodeError:
        return None


def check(content, folder):
    for kind in (Chunk, EnvelopePart):
        assert _content(reading(kind.FromString), content) == _content(kind.FromString, content)
        for piece in chunks_of(content):
            assert writing(kind.SerializeToString)(piece) == kind(content=content).SerializeToString()
