"""The RSU's three gRPC faces. Each call checks its caller, then leaves the deciding to the unit."""

import asyncio
import functools
import ssl
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import grpc

from wayside.proto.v1 import rsu_pb2_grpc
from wayside.proto.v1.round_pb2 import (
    Excuse,
    Manifest,
    Receipt,
    Report,
    SealedReview,
    Seeds,
    Signed,
    SketchRequest,
    SketchShare,
    SumRequest,
)
from wayside.proto.v1.rsu_pb2 import Chunk, CopyRequest, EnvelopePart, Name, Nothing, Signature
from wayside.protocol.identity import Role
from wayside.protocol.wire import Refused
from wayside_services.chunks import chunks_of, file_chunks
from wayside_services.rsu.unit import Unit
from wayside_services.runtime import log, wait_for, warn
from wayside_services.transport import Unavailable

Context = grpc.aio.ServicerContext[Any, Any]

_HEARTBEAT_S = 1.0
_MODEL_WAIT_S = 30.0


@functools.lru_cache(maxsize=2048)
def _to_der(pem: bytes) -> bytes:
    return ssl.PEM_cert_to_DER_cert(pem.decode())


class _Guarded:
    role: Role

    def __init__(self, unit: Unit) -> None:
        self.unit, self.roadside = unit, unit.roadside

    async def identify(self, context: Context) -> str:
        """TLS proved that the caller holds its certificate. Role, expiry and revocation are checked here."""
        (pem,) = context.auth_context()["x509_pem_cert"]
        try:
            return self.unit.member.trust.identify(_to_der(pem), self.role, time.time()).name
        except Refused as refusal:
            await context.abort(grpc.StatusCode.PERMISSION_DENIED, str(refusal))

    @asynccontextmanager
    async def caller(self, context: Context) -> AsyncIterator[str]:
        name = await self.identify(context)
        try:
            yield name
        except Refused as refusal:
            warn("refused", caller=name, reason=str(refusal))
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(refusal))
        except Unavailable as trouble:
            await context.abort(grpc.StatusCode.ABORTED, str(trouble))
        except OSError as error:
            warn("disk failed", reason=str(error))
            await context.abort(grpc.StatusCode.ABORTED, f"its disk failed: {error.strerror}")


class Radio(_Guarded, rsu_pb2_grpc.RadioServicer):
    role = "vehicle"

    def __init__(self, unit: Unit) -> None:
        super().__init__(unit)
        self._uploads: dict[str, asyncio.Task[Any]] = {}

    async def Watch(self, request: Nothing, context: Context) -> AsyncIterator[Signed]:
        async with self.caller(context) as vehicle:
            sent = None
            self.unit.listeners[vehicle] += 1
            self.unit.changes.notify()
            try:
                # An RSU that has lost the reputation service sends its vehicles on to one that has not.
                while self.unit.followers and (bulletin := self.roadside.bulletin):
                    notice = self.unit.notices.next()
                    await self.identify(context)
                    # A vehicle is woken when uploads open and when they close, and for nothing else.
                    if sent != (open_round := self.roadside.round_hash if bulletin.uploads_open else b""):
                        sent = open_round
                        yield bulletin.signed
                    await notice.wait()
            finally:
                self.unit.listeners[vehicle] -= 1
                if not self.unit.listeners[vehicle]:
                    del self.unit.listeners[vehicle]
            raise Unavailable("it has no link to the reputation service")

    async def DownloadModel(self, request: Name, context: Context) -> AsyncIterator[Chunk]:
        async with self.caller(context):
            give_up = time.monotonic() + _MODEL_WAIT_S
            while True:  # A notice arrives ahead of the model that it names.
                bulletin = self.roadside.bulletin
                if (
                    bulletin is None
                    or bulletin.publication.model != request.hash
                    or time.monotonic() > give_up
                ):
                    raise Unavailable("it does not have that model")
                if (path := self.unit.disk.model(request.hash)).exists():
                    break
                await wait_for(self.unit.changes.next(), _HEARTBEAT_S)
            with path.open("rb") as file:
                for chunk in file_chunks(file):
                    yield chunk

    async def DownloadSumShare(self, request: Name, context: Context) -> AsyncIterator[Chunk]:
        async with self.caller(context):
            for chunk in chunks_of(self.unit.published_share(request.hash).data.cast("B")):
                yield chunk

    async def Offer(self, request: Manifest, context: Context) -> Receipt:
        async with self.caller(context) as vehicle:
            held = self.roadside.admit_upload(vehicle, request, time.time())
            return await self.unit.receipt(held) if held.name in self.roadside.held else Receipt()

    async def Upload(self, request_iterator: AsyncIterator[EnvelopePart], context: Context) -> Receipt:
        async with self.caller(context) as vehicle:
            first = await anext(aiter(request_iterator), EnvelopePart())
            if first.content or not first.HasField("manifest"):
                raise Refused("an upload starts with its manifest")
            held = self.roadside.admit_upload(vehicle, first.manifest, time.time())
            # One upload per vehicle bounds the disk. The newer wins, so a dead link never blocks a retry.
            if older := self._uploads.get(vehicle):
                older.cancel()
            self._uploads[vehicle] = upload = asyncio.create_task(self.unit.receive(held, request_iterator))
            try:
                await upload
            finally:
                if self._uploads.get(vehicle) is upload:
                    del self._uploads[vehicle]
            return await self.unit.receipt(held)

    async def Decline(self, request: Excuse, context: Context) -> Nothing:
        async with self.caller(context) as vehicle:
            self.roadside.excuse(vehicle, request)
            self.unit.changes.notify()
            return Nothing()

    async def DownloadEnvelope(self, request: Name, context: Context) -> AsyncIterator[EnvelopePart]:
        async with self.caller(context) as vehicle:
            self.roadside.check_judge(vehicle)
            held = await self.unit.obtain(request.hash)
            yield EnvelopePart(manifest=held.manifest)
            with self.unit.disk.body(held.header.round, held.name) as file:
                for chunk in file_chunks(file):
                    yield chunk

    async def HandIn(self, request: SealedReview, context: Context) -> Nothing:
        async with self.caller(context) as vehicle:
            self.roadside.take_review(vehicle, request)
            self.unit.changes.notify()
            return Nothing()


class Peer(_Guarded, rsu_pb2_grpc.PeerServicer):
    role = "rsu"

    async def Copy(self, request: CopyRequest, context: Context) -> Signature:
        async with self.caller(context) as peer:
            self.unit.hear(request.notice)
            held = self.roadside.admit_copy(request.manifest, time.time())
            await self.unit.fetch(held, peer)
            return Signature(signature=self.roadside.sign_for(held.name))

    async def GetManifest(self, request: Name, context: Context) -> Manifest:
        async with self.caller(context):
            return self.roadside.find(request.hash).manifest

    async def GetBody(self, request: Name, context: Context) -> AsyncIterator[Chunk]:
        async with self.caller(context):
            held = self.roadside.find(request.hash)
            with self.unit.disk.body(held.header.round, held.name) as file:
                for chunk in file_chunks(file):
                    yield chunk

    async def GetSeeds(self, request: Name, context: Context) -> Seeds:
        async with self.caller(context) as peer:
            return Seeds(seeds=self.roadside.seeds_for(peer, request.hash))


class Backhaul(_Guarded, rsu_pb2_grpc.BackhaulServicer):
    role = "reputation"

    async def Follow(self, request: Nothing, context: Context) -> AsyncIterator[Report]:
        async with self.caller(context):
            sent: set[bytes] = set()
            self.unit.followers += 1
            try:
                while True:
                    change = self.unit.changes.next()
                    await self.identify(context)
                    yield self.unit.report(sent)
                    await wait_for(change, _HEARTBEAT_S)
            finally:
                self.unit.followers -= 1
                self.unit.notices.notify()

    async def Announce(self, request: Signed, context: Context) -> Nothing:
        async with self.caller(context):
            self.unit.hear(request)
            return Nothing()

    async def PutModel(self, request_iterator: AsyncIterator[Chunk], context: Context) -> Nothing:
        async with self.caller(context):
            if self.roadside.bulletin is None:
                raise Refused("no notice names a model")
            model, limit = self.roadside.bulletin.publication.model, self.unit.fleet.largest_model_bytes
            await self.unit.disk.receive_model(model, request_iterator, limit)
            self.unit.changes.notify()
            return Nothing()

    async def Sketch(self, request: SketchRequest, context: Context) -> AsyncIterator[SketchShare]:
        async with self.caller(context):
            shares = await self.unit.sketch(request)
            log("sketched", envelopes=len(shares))
            for share in shares:
                yield share

    async def Sum(self, request: SumRequest, context: Context) -> AsyncIterator[Chunk]:
        async with self.caller(context):
            share = await self.unit.sum(request)
            log("summed", envelopes=len(request.envelopes))
            for chunk in chunks_of(share.data.cast("B")):
                yield chunk
