"""A container's health check: `rsu FOLDER ADDRESS NAME`, `reputation URL` or `vehicle FOLDER`.

A dozen of these run every few seconds, so each imports only what it needs, and none the command line.
"""

import sys
from collections.abc import Callable
from pathlib import Path

from wayside.errors import InputError
from wayside_services.folders import MemberFolder
from wayside_services.vehicle.heartbeat import is_beating

_TIMEOUT_S = 5


def rsu(folder: str, address: str, certified_name: str) -> None:
    import grpc
    from grpc_health.v1 import health_pb2, health_pb2_grpc

    member = MemberFolder(Path(folder))
    pems = (path.read_bytes() for path in (member.ca_certificate, member.key, member.certificate))
    options = [("grpc.ssl_target_name_override", certified_name), ("grpc.enable_http_proxy", 0)]
    with grpc.secure_channel(address, grpc.ssl_channel_credentials(*pems), options) as channel:
        check = health_pb2_grpc.HealthStub(channel).Check  # type: ignore[attr-defined]
        try:
            answer = check(health_pb2.HealthCheckRequest(), _TIMEOUT_S)
        except grpc.RpcError as error:
            raise InputError(f"the RSU does not answer: {error.details()}") from None
    if answer.status != health_pb2.HealthCheckResponse.SERVING:
        raise InputError("the RSU is not serving")


def reputation(url: str) -> None:
    from wayside_services.client import Client

    Client(url, timeout_s=_TIMEOUT_S).get("/readyz")


def vehicle(folder: str) -> None:
    if not is_beating(MemberFolder(Path(folder))):
        raise InputError("the vehicle is attached to no RSU")


if __name__ == "__main__":
    checks: dict[str, Callable[..., None]] = {"rsu": rsu, "reputation": reputation, "vehicle": vehicle}
    try:
        checks[sys.argv[1]](*sys.argv[2:])
    except InputError as error:
        sys.exit(str(error))
