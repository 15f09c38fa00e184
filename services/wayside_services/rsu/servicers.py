"""The RSU's three gRPC faces. Each call checks its caller, then leaves the deciding to the unit."""

import asyncio
import functools
import ssl
import time
from collections.abc import AsyncIterator, Iterable
from contextlib import ExitStack, asynccontextmanager, suppress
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
from wayside_services.rsu.limits import Limits, Throttle
from wayside_services.rsu.turns import Turn, Turns
from wayside_services.rsu.unit import Unit
from wayside_services.runtime import log, wait_for, warn
from wayside_services.transport import GO_AHEAD, HUNG_S, Busy, Unavailable

Context = grpc.aio.ServicerContext[Any, Any]

_HEARTBEAT_S = 1.0
_REPORT_GAP_S_PER_VEHICLE = 0.0005
"""A report names every attached vehicle, so the more there are, the more changes share one."""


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

    def admit(self, name: str, call: ExitStack) -> None:
        """The calls of the fleet's own services grow with the fleet, and have no limit."""

    @asynccontextmanager
    async def caller(self, context: Context) -> AsyncIterator[str]:
        name = await self.identify(context)
        with ExitStack() as call:
            try:
                self.admit(name, call)
                yield name
            except Refused as refusal:
                warn("refused", caller=name, reason=str(refusal))
                await context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(refusal))
            except Busy as load:
                await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, str(load))
            except Unavailable as trouble:
                await context.abort(grpc.StatusCode.ABORTED, str(trouble))
            except OSError as error:
                warn("disk failed", reason=str(error))
                await context.abort(grpc.StatusCode.ABORTED, f"its disk failed: {error.strerror}")


async def _send(context: Context, turn: Turn, chunks: Iterable[Any]) -> None:
    """Written rather than yielded: a turn can only be ended while its own code waits."""
    for chunk in chunks:
        await context.write(chunk)
        turn.moved(len(chunk.content))


class Radio(_Guarded, rsu_pb2_grpc.RadioServicer):
    role = "vehicle"

    def __init__(self, unit: Unit, limits: Limits) -> None:
        super().__init__(unit)
        self._limits, self._throttle, self._turns = limits, Throttle(limits), Turns(limits)

    def admit(self, name: str, call: ExitStack) -> None:
        call.enter_context(self._throttle.call(name))

    async def Watch(self, request: Nothing, context: Context) -> AsyncIterator[Signed]:
        async with self.caller(context) as vehicle:
            if vehicle not in self.unit.listeners and len(self.unit.listeners) >= self._limits.vehicles:
                raise Busy(f"it serves {self._limits.vehicles} vehicles, which is the limit")
            sent = None
            self.unit.listeners[vehicle] += 1
            self.unit.changes.notify()
            try:
                # An RSU that has lost the reputation service sends its vehicles on to one that has not.
                while self.unit.news.followers and (bulletin := self.roadside.bulletin):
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

    async def DownloadModel(self, request: Name, context: Context) -> None:  # type: ignore[override]
        async with self.caller(context) as vehicle:
            with await self.unit.open_model(request.hash) as file:
                async with self._turns.take(vehicle) as turn:
                    await _send(context, turn, file_chunks(file))

    async def DownloadSumShare(self, request: Name, context: Context) -> None:  # type: ignore[override]
        async with self.caller(context) as vehicle, self._turns.take(vehicle) as turn:
            await _send(context, turn, chunks_of(self.unit.published_share(request.hash).data.cast("B")))

    async def Offer(self, request: Manifest, context: Context) -> Receipt:
        async with self.caller(context) as vehicle:
            held = self.roadside.admit_upload(vehicle, request, time.time())
            return await self.unit.receipt(held) if held.name in self.roadside.held else Receipt()

    async def Upload(self, request_iterator: AsyncIterator[EnvelopePart], context: Context) -> Receipt:
        # Read before any refusal: a client whose write meets a closed call reports that, not the reason.
        first = EnvelopePart()
        with suppress(TimeoutError):
            async with asyncio.timeout(HUNG_S):
                first = await anext(aiter(request_iterator), first)
        async with self.caller(context) as vehicle:
            if first.content or not first.HasField("manifest"):
                raise Refused("an upload starts with its manifest")
            # The turn lasts until the peers have their copies, so uploads cannot run ahead of those.
            async with self._turns.take(vehicle) as turn:
                held = self.roadside.admit_upload(vehicle, first.manifest, time.time())
                await context.send_initial_metadata([GO_AHEAD])
                await self.unit.receive(held, turn.pacing(request_iterator))
                return await self.unit.receipt(held)

    async def Decline(self, request: Excuse, context: Context) -> Nothing:
        async with self.caller(context) as vehicle:
            self.roadside.excuse(vehicle, request)
            self.unit.tell(("excuse", vehicle), Report(excuses={vehicle: self.roadside.excuses[vehicle]}))
            return Nothing()

    async def DownloadEnvelope(self, request: Name, context: Context) -> None:  # type: ignore[override]
        async with self.caller(context) as vehicle:
            self.roadside.check_judge(vehicle)
            held = await self.unit.obtain(request.hash)
            async with self._turns.take(vehicle) as turn:
                await context.write(EnvelopePart(manifest=held.manifest))
                with self.unit.disk.body(held.header.round, held.name) as file:
                    await _send(context, turn, file_chunks(file))

    async def HandIn(self, request: SealedReview, context: Context) -> Nothing:
        async with self.caller(context) as vehicle:
            self.roadside.take_review(vehicle, request)
            self.unit.tell(("review", vehicle), Report(reviews={vehicle: request}))
            return Nothing()


class Peer(_Guarded, rsu_pb2_grpc.PeerServicer):
    role = "rsu"

    async def Copy(self, request: CopyRequest, context: Context) -> Signature:
        async with self.caller(context) as peer:
            if request.HasField("notice"):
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
            try:
                with self.unit.news.follow() as backlog:
                    while True:
                        change = self.unit.changes.next()
                        await self.identify(context)
                        yield self.unit.report(backlog)
                        if not backlog.items:
                            await wait_for(change, _HEARTBEAT_S)
                        await asyncio.sleep(_REPORT_GAP_S_PER_VEHICLE * len(self.unit.listeners))
            finally:
                self.unit.notices.notify()

    async def Announce(self, request: Signed, context: Context) -> Nothing:
        async with self.caller(context):
            self.unit.hear(request)
            return Nothing()

    async def PutModel(self, request_iterator: AsyncIterator[Chunk], context: Context) -> Nothing:
        async with self.caller(context):
            await self.unit.receive_model(request_iterator)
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
