"""Two real RSUs on the test's own event loop, with limits of its choosing and a round open."""

import asyncio
import time
from contextlib import AsyncExitStack, asynccontextmanager

from tests.support.fleet import found
from tests.support.model import SIZE, update_of
from wayside.proto.v1.rsu_pb2 import Nothing
from wayside.proto.v1.rsu_pb2_grpc import BackhaulStub, RadioStub
from wayside.protocol import steps
from wayside.protocol.envelope import seal_update
from wayside.protocol.journal import Journal
from wayside.protocol.pace import Pace
from wayside.protocol.rounds import Bulletin
from wayside.protocol.wire import digest, sign_message
from wayside_services.chunks import chunks_of
from wayside_services.credentials import load_member
from wayside_services.folders import MemberFolder
from wayside_services.provisioning import vehicle_names
from wayside_services.rsu.service import start_server
from wayside_services.transport import Dialler


class OpenRoadside:
    """The test plays the reputation service. Odd vehicles have rsu-1 as their own."""

    def __init__(self, out, vehicles, size):
        self._fleet, self._size = (
            found(out / "fleet", vehicles=vehicles, rsus=2, threshold=2, size=size),
            size,
        )
        self.service = self.member("reputation", "reputation")
        self.model = self.folder("reputation").first_model.read_bytes()
        fleet, first = self.service.fleet, Journal.first(self.service.fleet, digest(self.model))
        journal = steps.open_round(self.service, first, vehicle_names(vehicles), Pace(), time.time())
        self.bulletin = Bulletin.read(
            fleet, sign_message(self.service.key, "notice", journal.notice(fleet.run))
        )
        self.backhaul = Dialler(self.folder("reputation"), self.service, BackhaulStub)
        self.reports = {}

    def folder(self, name):
        return MemberFolder(self._fleet / name)

    def member(self, name, role="vehicle"):
        return load_member(self.folder(name), role)

    def radio(self, vehicle):
        return Dialler(self.folder(vehicle), self.member(vehicle), RadioStub)["rsu-1"]

    def envelope(self, vehicle):
        update, round_ = update_of(vehicle, self._size), self.bulletin.round
        return seal_update(self.member(vehicle), round_, update, round_.terms.models[0], time.time())

    async def lead(self, rsu):
        await self.backhaul[rsu].Announce(self.bulletin.signed)
        await self.backhaul[rsu].PutModel(chunks_of(self.model))
        self.reports[rsu] = self.backhaul[rsu].Follow(Nothing())
        await self.reports[rsu].read()


@asynccontextmanager
async def open_roadside(out, limits, vehicles=5, size=SIZE):
    roadside = OpenRoadside(out, vehicles, size)
    async with asyncio.timeout(120), AsyncExitStack() as servers:
        for rsu in roadside.service.fleet.points:
            server = await start_server(roadside.folder(rsu), roadside.member(rsu, "rsu"), limits)
            servers.push_async_callback(server.stop, None)
            await roadside.lead(rsu)
        yield roadside
