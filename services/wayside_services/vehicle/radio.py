"""The vehicle's link: it listens to one RSU, and moves to the next when that one fails it."""

import asyncio
import itertools
from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress

from wayside.proto.v1.round_pb2 import Excuse, Header, SealedReview
from wayside.proto.v1.rsu_pb2 import EnvelopePart, Name, Nothing
from wayside.proto.v1.rsu_pb2_grpc import RadioStub
from wayside.protocol.envelope import Envelope, check_receipt, envelope_name
from wayside.protocol.participant import Participant
from wayside.protocol.wire import Refused, digest, parse
from wayside.sharing.field import Elements, from_bytes
from wayside_services.chunks import chunks_of, collect, collect_into
from wayside_services.folders import MemberFolder
from wayside_services.runtime import Changes, log, unless, warn
from wayside_services.transport import Dialler, Unavailable, calling, read_within
from wayside_services.vehicle import heartbeat

_FIRST_NOTICE_S = 1.0
_BETWEEN_TRIES_S = 0.1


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
            await asyncio.sleep(_BETWEEN_TRIES_S)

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

            async def parts() -> AsyncIterator[EnvelopePart]:
                nonlocal sent
                sent += item.manifest.ByteSize()
                yield EnvelopePart(manifest=item.manifest)
                for chunk in chunks_of(item.body):
                    sent += len(chunk.content)
                    yield chunk

            if is_new or not (receipt := await stub.Offer(item.manifest)).signatures:
                receipt = await stub.Upload(parts())
        if receipt.label != item.manifest.label:
            raise Unavailable("its receipt is for another envelope")
        check_receipt(self._fleet, receipt)
        return sent

    async def _listen(self, rsu: str) -> None:
        call, beating = self._dialler[rsu].Watch(Nothing()), None
        try:
            with calling():
                self._participant.hear(await read_within(call, _FIRST_NOTICE_S))
                self._participant.attached()
                self.rsu = rsu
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


def _home(vehicle: str) -> int:
    """Spreads a fleet over the RSUs: evenly if its vehicles are numbered."""
    number = vehicle.rpartition("-")[2]
    return int(number) - 1 if number.isdecimal() else digest(vehicle.encode())[0]
