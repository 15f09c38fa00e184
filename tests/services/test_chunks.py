"""The hand-framed chunks against protobuf's own."""

import pytest
from google.protobuf.message import DecodeError
from hypothesis import given
from hypothesis import strategies as st

from wayside.proto.v1.round_pb2 import Manifest, Signed
from wayside.proto.v1.rsu_pb2 import Chunk, EnvelopePart
from wayside_services.chunks import CHUNK_BYTES, chunks_of, reading, writing


@pytest.mark.parametrize("kind", [Chunk, EnvelopePart])
@pytest.mark.parametrize("size", [1, 127, 128, 16_383, 16_384, CHUNK_BYTES])
def test_the_wire_is_protobufs(kind, size):
    content = (bytes(range(256)) * 8192)[:size]
    (chunk,) = chunks_of(content)
    wire = kind(content=content).SerializeToString()
    assert writing(kind.SerializeToString)(chunk) == wire
    parsed = reading(kind.FromString)(wire).content
    assert isinstance(parsed, memoryview)
    assert parsed == content


@given(st.one_of(st.binary(max_size=8), st.binary(max_size=8).map(b"\x0a".__add__)))
def test_any_bytes_read_as_protobuf_reads_them(wire):
    try:
        expected = Chunk.FromString(wire).content
    except DecodeError:
        with pytest.raises(DecodeError):
            reading(Chunk.FromString)(wire)
    else:
        assert reading(Chunk.FromString)(wire).content == expected


@pytest.mark.parametrize("message", [EnvelopePart(manifest=Manifest(bundles=[b"x"])), Signed(payload=b"x")])
def test_other_messages_pass_through(message):
    assert reading(type(message).FromString)(writing(type(message).SerializeToString)(message)) == message
