"""Large values as streams of `Chunk` messages, which are framed here rather than by protobuf.

The bytes on the wire are protobuf's. Its classes would copy each chunk five more times between sender and
receiver, which is a third of what a transfer costs.
"""

from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass
from io import RawIOBase
from typing import Any, BinaryIO, cast

import grpc
import numpy as np

from wayside.proto.v1.rsu_pb2 import Chunk, EnvelopePart
from wayside.protocol.wire import Refused

CHUNK_BYTES = 2 * 2**20
"""Each message costs Python time, and gRPC takes none above 4 MiB."""

Codec = Callable[[Any], Any]


@dataclass(frozen=True)
class _Piece:
    """Stands in for a `Chunk`, or for an `EnvelopePart` that has content."""

    content: memoryview


def chunks_of(content: bytes | memoryview) -> Iterator[Any]:
    view = memoryview(content)
    for start in range(0, len(view), CHUNK_BYTES):
        yield _Piece(view[start : start + CHUNK_BYTES])


def file_chunks(file: BinaryIO | RawIOBase) -> Iterator[Any]:
    """Each chunk is valid until the next is asked for, and gRPC serialises it before it asks."""
    buffer = np.empty(CHUNK_BYTES, np.uint8).data
    while count := cast(RawIOBase, file).readinto(buffer):
        yield _Piece(buffer[:count])


async def contents(chunks: AsyncIterable[Any], limit: int) -> AsyncIterator[bytes | memoryview]:
    """Each message's `content`; refuses as soon as there is more than `limit` in all."""
    received = 0
    async for chunk in chunks:
        content = chunk.content
        received += len(content)
        if not content:
            raise Refused("an empty chunk")
        if received > limit:
            raise Refused(f"more than the {limit} bytes that the fleet file allows for this model")
        yield content


async def collect(chunks: AsyncIterable[Chunk | EnvelopePart], limit: int) -> memoryview:
    return await collect_into(np.empty(limit, np.uint8).data, chunks)


async def collect_into(buffer: memoryview, chunks: AsyncIterable[Chunk | EnvelopePart]) -> memoryview:
    size = 0
    async for content in contents(chunks, len(buffer)):
        buffer[size : size + len(content)] = content
        size += len(content)
    return buffer[:size]


class FramingChannel:
    """A channel for generated stubs, which hand it their serialisers."""

    def __init__(self, channel: grpc.aio.Channel) -> None:
        self._channel = channel

    def __getattr__(self, kind: str) -> Callable[..., Any]:
        def method(path: str, request_serializer: Codec, response_deserializer: Codec, **options: Any) -> Any:
            return getattr(self._channel, kind)(
                path, writing(request_serializer), reading(response_deserializer), **options
            )

        return method


class FramingInterceptor(grpc.aio.ServerInterceptor):
    async def intercept_service(
        self,
        continuation: Callable[[grpc.HandlerCallDetails], Awaitable[Any]],
        details: grpc.HandlerCallDetails,
    ) -> Any:
        handler = await continuation(details)
        return handler and handler._replace(
            request_deserializer=reading(handler.request_deserializer),
            response_serializer=writing(handler.response_serializer),
        )


def writing(serialise: Codec) -> Codec:
    def write(message: Any) -> Any:
        if isinstance(message, _Piece):
            return b"".join((_prefix(len(message.content)), message.content))
        return serialise(message)

    return write


def reading(parse: Codec) -> Codec:
    def read(wire: bytes) -> Any:
        for start in range(2, min(len(wire), 6)):
            if wire[:start] == _prefix(len(wire) - start):
                return _Piece(memoryview(wire)[start:])
        return parse(wire)

    return read if parse in (Chunk.FromString, EnvelopePart.FromString) else parse


def _prefix(length: int) -> bytes:
    """Field 1 as bytes, then its length, seven bits at a time."""
    prefix = bytearray(b"\x0a")
    while length > 0x7F:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*prefix, length])
