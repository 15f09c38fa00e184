"""Starts the reputation service's parts on one event loop."""

import asyncio
import contextlib
import socket
import sys
from collections.abc import Generator
from dataclasses import dataclass

import uvicorn

from wayside.errors import InputError
from wayside.learner import Learner
from wayside.proto.v1.rsu_pb2_grpc import BackhaulStub
from wayside.protocol.members import Member
from wayside.protocol.pace import Pace
from wayside_services.addresses import is_loopback, listen
from wayside_services.folders import MemberFolder
from wayside_services.reputation.access import Access
from wayside_services.reputation.api import create_app
from wayside_services.reputation.archive import Archive
from wayside_services.reputation.evaluator import Evaluator
from wayside_services.reputation.leader import Leader
from wayside_services.reputation.link import Link
from wayside_services.reputation.store import open_store
from wayside_services.runtime import log, run_service
from wayside_services.transport import Dialler

_MIN_TOKEN_LENGTH = 16
_MAX_CONNECTIONS = 512


@dataclass(frozen=True)
class Endpoint:
    host: str = "127.0.0.1"
    port: int = 8080
    published_on_loopback: bool = False
    """A container binds every address, while its port is published on the host's loopback alone."""


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Generator[None, None, None]:
        """Signals end the whole process, not only its web server."""
        yield


def serve_reputation(
    folder: MemberFolder,
    member: Member,
    pace: Pace,
    endpoint: Endpoint,
    store: str | None,
    learner: Learner | None,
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
        archive = Archive(open_store(store, folder.state / "store.sqlite", member.fleet.run))
        leader = await Leader.resume(folder, member, archive, pace)
        app = create_app(leader, access, folder.state / "safety")
        config = uvicorn.Config(
            app, log_config=None, access_log=False, lifespan="off", limit_concurrency=_MAX_CONNECTIONS
        )
        dialler = Dialler(folder, member, BackhaulStub)
        async with asyncio.TaskGroup() as tasks:
            if learner is not None:
                await (evaluator := Evaluator(leader, learner)).catch_up()
                tasks.create_task(evaluator.run())
            for rsu in member.fleet.points:
                tasks.create_task(Link(rsu, leader, dialler).run())
            for work in (leader.lead(), leader.watch_fleet(), leader.save_timeline()):
                tasks.create_task(work)
            tasks.create_task(_Server(config).serve([listener]))
            log("listening", host=endpoint.host, port=endpoint.port)

    run_service(member.name, folder.state, main)
