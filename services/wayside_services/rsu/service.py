"""The RSU's gRPC server."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import cast

import grpc
from grpc_health.v1 import health, health_pb2_grpc

from wayside.proto.v1 import rsu_pb2_grpc
from wayside.protocol.members import Member
from wayside_services.addresses import listen, split_address
from wayside_services.chunks import FramingInterceptor
from wayside_services.credentials import load_member
from wayside_services.folders import MemberFolder
from wayside_services.rsu.limits import Limits
from wayside_services.rsu.servicers import Backhaul, Peer, Radio
from wayside_services.rsu.unit import Unit
from wayside_services.runtime import log, run_service
from wayside_services.transport import LINK_OPTIONS

_THREADS = 48
"""All but one wait for the disk, so the number of cores is no guide."""
_SERVING = [
    ("grpc.so_reuseport", 0),  # By default a second server would share the port in silence.
    ("grpc.http2.min_ping_interval_without_data_ms", 1_000),
    ("grpc.http2.max_ping_strikes", 0),
]


def serve_rsu(folder: MemberFolder, bind: str | None) -> None:
    member = load_member(folder, "rsu")

    async def main() -> None:
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
        server = await start_server(folder, member, Limits(), bind)
        await server.wait_for_termination()

    run_service(member.name, folder.state, main)


async def start_server(
    folder: MemberFolder, member: Member, limits: Limits, bind: str | None = None
) -> grpc.aio.Server:
    address = bind or member.fleet.rsu(member.name).address
    listen(*split_address(address)).close()  # gRPC would not say why it cannot bind.
    unit = Unit(folder, member)
    server = grpc.aio.server(interceptors=[FramingInterceptor()], options=[*LINK_OPTIONS, *_SERVING])
    rsu_pb2_grpc.add_RadioServicer_to_server(Radio(unit, limits), server)
    rsu_pb2_grpc.add_PeerServicer_to_server(Peer(unit), server)
    rsu_pb2_grpc.add_BackhaulServicer_to_server(Backhaul(unit), server)
    health_pb2_grpc.add_HealthServicer_to_server(health.aio.HealthServicer(), server)
    server.add_secure_port(address, _credentials(folder))
    await server.start()
    log("listening", address=address)
    return server


def _credentials(folder: MemberFolder) -> grpc.ServerCredentials:
    """gRPC asks for the certificate at each handshake, so a renewed one needs no restart."""
    served = b""

    def renewed() -> grpc.ServerCertificateConfiguration | None:
        """None keeps the current one. Replacing it under other handshakes can crash gRPC, so do it rarely."""
        nonlocal served
        if (certificate := folder.certificate.read_bytes()) == served:
            return None
        served = certificate
        return grpc.ssl_server_certificate_configuration(
            [(folder.key.read_bytes(), certificate)], folder.ca_certificate.read_bytes()
        )

    first = renewed()
    assert first is not None
    return grpc.dynamic_ssl_server_credentials(
        first,
        cast(Callable[[], grpc.ServerCertificateConfiguration], renewed),
        require_client_authentication=True,
    )
