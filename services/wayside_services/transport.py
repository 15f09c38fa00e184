"""Mutual-TLS gRPC: dialling RSUs by their certified names, and saying why a call failed."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar, cast

import grpc

from wayside.protocol.identity import dns_name
from wayside.protocol.members import Member
from wayside.protocol.wire import Refused
from wayside_services.chunks import FramingChannel
from wayside_services.credentials import certificate_der
from wayside_services.folders import MemberFolder

Stub = TypeVar("Stub")
Message = TypeVar("Message")

_WINDOW_BYTES = 4 * 2**20

LINK_OPTIONS: list[tuple[str, Any]] = [
    # A fixed window bounds what each transfer can leave waiting in the receiver's memory.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", _WINDOW_BYTES),
    ("grpc.http2.max_frame_size", _WINDOW_BYTES),
    # An idle connection keeps its read buffer, which by default grows to megabytes for each vehicle.
    ("grpc.experimental.tcp_max_read_buffer_size", 256 * 2**10),
    # Training leaves links idle, and a paused or cut-off peer closes nothing: pings tell the two apart.
    ("grpc.keepalive_time_ms", 4_000),
    ("grpc.keepalive_timeout_ms", 3_000),
    ("grpc.http2.ping_timeout_ms", 3_000),  # Without it, a frozen peer is given a minute.
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
]
_DIALLING: list[tuple[str, Any]] = [
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 1_000),
    ("grpc.min_reconnect_backoff_ms", 4_000),  # Despite its name, the time allowed to connect.
    ("grpc.dns_min_time_between_resolutions_ms", 500),  # A restarted container may have a new address.
    ("grpc.dns_ares_query_timeout", 2_000),
    ("grpc.service_config_disable_resolution", 1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),  # Retrying would keep a copy of each upload in memory.
    ("grpc.use_local_subchannel_pool", 1),
]
HUNG_S = 20.0
"""The silence after which an RSU is left although it answers pings. A shorter one misfires under load."""
_UNSETTLED = (grpc.ChannelConnectivity.IDLE, grpc.ChannelConnectivity.CONNECTING)
_REDIAL_S = 2.0
_LISTENING_STEP_S = 0.5


class Unavailable(Exception):
    """Nobody's fault: try again, or try another RSU."""


class Busy(Unavailable):
    """The RSU pushes back: wait, and ask it again."""


GO_AHEAD = ("wayside-turn", "go")
"""The initial metadata with which an RSU asks for an upload's body."""

REFUSALS = (grpc.StatusCode.FAILED_PRECONDITION, grpc.StatusCode.PERMISSION_DENIED)


@contextmanager
def calling() -> Iterator[None]:
    """Turn a failed call into `Refused`, `Busy` or `Unavailable`, with a reason fit for a person."""
    try:
        yield
    except TimeoutError:
        raise Unavailable("no answer in time") from None
    except grpc.aio.AioRpcError as error:
        details = (error.details() or "")[:500]
        if error.code() in REFUSALS:
            raise Refused(details) from None
        if error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED:
            raise Busy(details) from None
        if error.code() == grpc.StatusCode.ABORTED:
            raise Unavailable(details) from None
        if any(
            sign in details for sign in ("CERTIFICATE", "certificate", "Hostname Verification", "Peer name")
        ):
            raise Unavailable(
                "TLS failed: a certificate is expired, another member's or another fleet's"
            ) from None
        raise Unavailable("unreachable") from None


@dataclass(frozen=True)
class _Line(Generic[Stub]):
    channel: grpc.aio.Channel
    stub: Stub
    dialled_at: float

    def is_stuck(self) -> bool:
        """A stopped container has no name, and gRPC waits up to two minutes to look a missing one up again.

        No option shortens that, but a new channel looks at once.
        """
        is_failing = self.channel.get_state() == grpc.ChannelConnectivity.TRANSIENT_FAILURE
        return is_failing and time.monotonic() - self.dialled_at > _REDIAL_S


class Dialler(Generic[Stub]):
    """One channel to each RSU. A renewed certificate is noticed, and the channels are made again with it."""

    def __init__(
        self, folder: MemberFolder, member: Member, stub: Callable[[grpc.aio.Channel], Stub]
    ) -> None:
        self._folder, self._member, self._make_stub = folder, member, stub
        self._lines: dict[str, _Line[Stub]] = {}
        self._certified_at = 0

    def __getitem__(self, rsu: str) -> Stub:
        return self._line(rsu).stub

    def is_connected(self, rsu: str) -> bool:
        """If not, this starts connecting."""
        return self._line(rsu).channel.get_state(try_to_connect=True) == grpc.ChannelConnectivity.READY

    async def connect(self, rsu: str, seconds: float) -> None:
        """Waits for the handshake's outcome. A failure is left to the next call, which can say why."""
        channel = self._line(rsu).channel

        async def settle() -> None:
            while (state := channel.get_state(try_to_connect=True)) in _UNSETTLED:
                await channel.wait_for_state_change(state)

        await _within_steps(settle(), seconds)

    def keep_only(self, *rsus: str) -> None:
        """gRPC closes each other channel once its last call has ended."""
        self._lines = {rsu: line for rsu, line in self._lines.items() if rsu in rsus}

    def _line(self, rsu: str) -> _Line[Stub]:
        if (modified := self._folder.certificate.stat().st_mtime_ns) != self._certified_at:
            self._member.certificate = certificate_der(self._folder)
            self._lines, self._certified_at = {}, modified
        if rsu not in self._lines or self._lines[rsu].is_stuck():
            channel = dial(self._folder, rsu, self._member.fleet.rsu(rsu).address)
            self._lines[rsu] = _Line(
                channel, self._make_stub(cast(grpc.aio.Channel, FramingChannel(channel))), time.monotonic()
            )
        return self._lines[rsu]


def dial(folder: MemberFolder, rsu: str, address: str) -> grpc.aio.Channel:
    """The certificate must name the RSU, not its address, which changes behind NAT and in Compose."""
    credentials = grpc.ssl_channel_credentials(
        folder.ca_certificate.read_bytes(), folder.key.read_bytes(), folder.certificate.read_bytes()
    )
    name = ("grpc.ssl_target_name_override", dns_name(rsu, "rsu"))
    return grpc.aio.secure_channel(f"dns:///{address}", credentials, [name, *LINK_OPTIONS, *_DIALLING])


async def read_within(call: grpc.aio.UnaryStreamCall[Any, Message], seconds: float | None) -> Message:
    """The next message of a stream that should never end."""
    message = await (call.read() if seconds is None else _within_steps(call.read(), seconds))
    if message is grpc.aio.EOF:
        raise Unavailable("it hung up")
    return message  # type: ignore[return-value]


async def _within_steps(work: Awaitable[Message], seconds: float) -> Message:
    """Time is counted in steps, so a caller that was itself held up does not blame the other side."""
    task = asyncio.ensure_future(work)
    try:
        for _ in range(math.ceil(seconds / _LISTENING_STEP_S)):
            await asyncio.wait([task], timeout=_LISTENING_STEP_S)
            if task.done():
                return task.result()
        raise TimeoutError
    finally:
        task.cancel()
