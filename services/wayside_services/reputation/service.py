"""Starts the reputation service's parts on one event loop."""

import asyncio
import functools
import socket
import sys
from dataclasses import dataclass

from wayside.errors import InputError
from wayside.learner import Learner
from wayside.proto.v1.rsu_pb2_grpc import BackhaulStub
from wayside.protocol.members import Member
from wayside.protocol.pace import Pace
from wayside_services.addresses import is_loopback, listen
from wayside_services.folders import MemberFolder
from wayside_services.reputation.access import Access
from wayside_services.reputation.api import create_app
from wayside_services.reputation.evaluator import Evaluator
from wayside_services.reputation.forwarding import create_forwarder
from wayside_services.reputation.front import Front
from wayside_services.reputation.leader import Leader
from wayside_services.reputation.lease import Lease
from wayside_services.reputation.link import Link
from wayside_services.reputation.store import open_store
from wayside_services.reputation.succession import Standby, Succession
from wayside_services.runtime import log, run_service
from wayside_services.transport import Dialler, Unavailable

_MIN_TOKEN_LENGTH = 16


@dataclass(frozen=True)
class Endpoint:
    host: str = "127.0.0.1"
    port: int = 8080
    published_on_loopback: bool = False
    """A container binds every address, while its port is published on the host's loopback alone."""


class LeasedDialler(Dialler[BackhaulStub]):
    """A service that wakes from a pause makes no call until Redis has said that it still leads."""

    def __init__(self, folder: MemberFolder, member: Member, lease: Lease) -> None:
        super().__init__(folder, member, BackhaulStub)
        self._lease = lease

    def __getitem__(self, rsu: str) -> BackhaulStub:
        if not self._lease.is_held:
            raise Unavailable("the reputation service's lease has run out")
        return super().__getitem__(rsu)


def serve_reputation(
    folder: MemberFolder,
    member: Member,
    pace: Pace,
    endpoint: Endpoint,
    store: str | None,
    learner: Learner | None,
    standby: Standby | None = None,
) -> None:
    token = folder.token.read_text(encoding="utf-8-sig").strip()
    if len(token) < _MIN_TOKEN_LENGTH:
        raise InputError(f"the token in {folder.token} is shorter than {_MIN_TOKEN_LENGTH} characters")
    access = Access(token, loopback_only=endpoint.published_on_loopback or is_loopback(endpoint.host))
    # Evaluation runs in a thread; the default would let it hold each REST answer up for 5 ms at a time.
    sys.setswitchinterval(0.001)

    async def main() -> None:
        listener = listen(endpoint.host, endpoint.port)
        listener.setsockopt(
            socket.IPPROTO_TCP, socket.TCP_NODELAY, 1
        )  # Else a kept-alive answer waits 40 ms.
        opened = open_store(store, folder.state / "store.sqlite", member.fleet.run)
        succession = Succession(folder, member.fleet, opened, standby)
        async with asyncio.TaskGroup() as tasks:
            front = Front(listener, tasks)
            await succession.wait(functools.cache(lambda: front.show(create_forwarder(succession, access))))
            dialler = Dialler(folder, member, BackhaulStub)
            if succession.lease is not None:
                tasks.create_task(succession.lease.keep())
                dialler = LeasedDialler(folder, member, succession.lease)
            leader = await Leader.resume(succession, member, pace)
            app = create_app(leader, access, folder.state / "safety")
            if learner is not None:
                await (evaluator := Evaluator(leader, learner)).catch_up()
                tasks.create_task(evaluator.run())
            for rsu in member.fleet.points:
                tasks.create_task(Link(rsu, leader, dialler).run())
            for work in (leader.lead(), leader.watch_fleet(), leader.save_timeline()):
                tasks.create_task(work)
            front.show(app)
            log("listening", host=endpoint.host, port=endpoint.port)

    run_service(member.name, folder.state, main)
