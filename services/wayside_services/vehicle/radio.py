"""The vehicle's link: it listens to one RSU, and moves to the next when that one fails it."""

import asyncio
import itertools
from collections import deque
from contextlib import suppress

from wayside.proto.v1.round_pb2 import Excuse, Header, Receipt, SealedReview
from wayside.proto.v1.rsu_pb2 import EnvelopePart, Name, Nothing
from wayside.proto.v1.rsu_pb2_grpc import RadioStub
from wayside.protocol.envelope import Envelope, check_receipt, envelope_name
from wayside.protocol.participant import Participant
from wayside.protocol.wire import Refused, digest, parse
from wayside.sharing.field import Elements, from_bytes
from wayside_services.chunks import chunks_of, collect, collect_into
from wayside_services.folders import MemberFolder
from wayside_services.runtime import Backoff, Changes, log, unless, warn
from wayside_services.transport import GO_AHEAD, HUNG_S, Dialler, Unavailable, calling, read_within
from wayside_services.vehicle import heartbeat

_HANDSHAKE_S, _LONGEST_HANDSHAKE_S = 1.0, 4.0
"""One silent RSU is left at once. When the next is slow too, the cause is more likely load."""


class Radio:
    def __init__(self, folder: MemberFolder, participant: Participant) -> None:
        self.rsu: str | None = None
        self.changes = Changes()
        self._folder, self._participant, self._fleet = folder, participant, participant.member.fleet
        self._dialler = Dialler(folder, participant.member, RadioStub)
        self._rsus = deque(self._fleet.points)
        self._rsus.rotate(-_home(participant.member.name))
        self._tries = itertools.cycle(self._rsus)
        self._leave = asyncio.Event()
        self._troubles: dict[str, str] = {}
        self._backoff, self._handshake_s = Backoff(), _HANDSHAKE_S

    async def stay_attached(self) -> None:
        while True:
            rsu, self._leave = next(self._tries), asyncio.Event()
            try:
                await unless(self._leave, self._listen(rsu))
            except (Refused, Unavailable) as trouble:
                if self._troubles.get(rsu) != str(trouble):
                    warn("cannot use an RSU", rsu=rsu, reason=str(trouble))
                self._troubles[rsu] = str(trouble)
            self.rsu = None
            await self._backoff.pause()

    def leave(self, rsu: str) -> None:
        if self.rsu == rsu:
            self.rsu = None
            self._leave.set()

    def return_home(self) -> None:
        """Otherwise each outage would leave more of the fleet on fewer RSUs."""
        if self.rsu not in (None, home := self._rsus[0]) and self._dialler.is_connected(home):
            self._tries, self.rsu = itertools.cycle(self._rsus), None
            self._leave.set()

    async def download_model(self, rsu: str, model: bytes, buffer: memoryview) -> memoryview:
        with calling():
            call = self._dialler[rsu].DownloadModel(Name(hash=model))
            content = await collect_into(buffer, call)
        if digest(content) != model:
            raise Unavailable("its model does not match the signed hash")
        return content

    async def download_envelope(self, rsu: str, name: bytes) -> Envelope:
        call = self._dialler[rsu].DownloadEnvelope(Name(hash=name))
        try:
            with calling():
                first = await anext(aiter(call), EnvelopePart())
                if first.content or envelope_name(first.manifest.label) != name:
                    raise Unavailable("it sent another envelope")
                envelope = Envelope(first.manifest, await collect(call, self._fleet.body_bytes))
        finally:
            call.cancel()
        # Else a lying RSU could make an honest vehicle's envelope look broken.
        header = parse(Header, envelope.manifest.label.header.payload)
        if [digest(envelope.body), *map(digest, envelope.manifest.bundles)] != [
            header.body_hash,
            *header.bundle_hashes,
        ]:
            raise Unavailable("its envelope does not match the signed hashes")
        return envelope

    async def download_sum_shares(self, model: bytes) -> dict[str, Elements] | None:
        """Shares from t RSUs, or None if fewer have one."""
        shares = {}
        for rsu in self._fleet.points:
            with suppress(Refused, Unavailable), calling():
                share = await collect(
                    self._dialler[rsu].DownloadSumShare(Name(hash=model)), self._fleet.body_bytes
                )
                if len(share) == self._fleet.body_bytes:
                    shares[rsu] = from_bytes(share)
            if len(shares) == self._fleet.policy.threshold:
                return shares
        return None

    async def deliver(self, rsu: str, item: Envelope | Excuse | SealedReview, *, is_new: bool) -> int:
        """Returns the bytes that it took. An envelope that is not new may be at the RSU already."""
        stub = self._dialler[rsu]
        with calling():
            if not isinstance(item, Envelope):
                await (stub.Decline(item) if isinstance(item, Excuse) else stub.HandIn(item))
                return item.ByteSize()
            sent = 0 if is_new else item.manifest.ByteSize()
            if is_new or not (receipt := await stub.Offer(item.manifest)).signatures:
                receipt = await _upload(stub, item)
                sent += item.manifest.ByteSize() + len(item.body)
        if receipt.label != item.manifest.label:
            raise Unavailable("its receipt is for another envelope")
        check_receipt(self._fleet, receipt)
        return sent

    async def _connect(self, rsu: str) -> None:
        with calling():
            try:
                await self._dialler.connect(rsu, self._handshake_s)
            except TimeoutError:
                self._handshake_s = min(2 * self._handshake_s, _LONGEST_HANDSHAKE_S)
                raise

    async def _listen(self, rsu: str) -> None:
        await self._connect(rsu)
        call, beating = self._dialler[rsu].Watch(Nothing()), None
        try:
            with calling():
                self._participant.hear(await read_within(call, HUNG_S))
                self._participant.attached()
                self.rsu, self._handshake_s = rsu, _HANDSHAKE_S
                self._backoff.reset()
                self._dialler.keep_only(rsu, self._rsus[0])
                self._troubles.pop(rsu, None)
                log("attached", rsu=rsu)
                beating = asyncio.create_task(self._beat())
                while True:
                    self.changes.notify()
                    self._participant.hear(await read_within(call, None))
        finally:
            call.cancel()
            if beating:
                beating.cancel()

    async def _beat(self) -> None:
        while True:
            heartbeat.beat(self._folder)
            await asyncio.sleep(heartbeat.BEAT_S)


async def _upload(stub: RadioStub, envelope: Envelope) -> Receipt:
    """The body is sent only once the RSU asks for it, so waiting and being pushed back cost no airtime."""

    call = stub.Upload()
    try:
        with suppress(asyncio.InvalidStateError):  # The call has ended, and its status says why.
            await call.write(EnvelopePart(manifest=envelope.manifest))
            if GO_AHEAD in list(await call.initial_metadata()):
                for chunk in chunks_of(envelope.body):
                    await call.write(chunk)
                await call.done_writing()
        return await call
    finally:
        call.cancel()


def _home(vehicle: str) -> int:
    """Spreads a fleet over the RSUs: evenly if its vehicles are numbered."""
    number = vehicle.rpartition("-")[2]
    return int(number) - 1 if number.isdecimal() else digest(vehicle.encode())[0]
