"""The REST API of a service that does not lead: it hands each call on to the one that does.

So every service can be ready, and no rolling update waits for a standby that never would be.
"""

import http.client
from collections.abc import Iterator
from contextlib import closing
from urllib.parse import quote

from fastapi import FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from wayside_services.addresses import split_address
from wayside_services.reputation.access import Access, Bearer
from wayside_services.reputation.api import probes, read_body
from wayside_services.reputation.succession import Succession

_VIA = "1.1 wayside-standby"
_TIMEOUT_S = 10
_PART_BYTES = 2**20
# These describe one connection, or uvicorn writes its own.
_NOT_PASSED_ON = {"connection", "keep-alive", "transfer-encoding", "upgrade", "expect", "date", "server"}


def create_forwarder(succession: Succession, access: Access) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.include_router(probes(succession.archive))

    @app.api_route("/{path:path}", methods=["GET", "HEAD", "POST", "PUT"])
    async def forward(request: Request, bearer: Bearer) -> StreamingResponse:
        if request.scope["path"].startswith("/v1"):
            await access.read(request, bearer)  # The leader may be bound to loopback, and trust any caller.
        # A service that was killed and restarted finds its own address in the lease.
        if (address := succession.leader_address) is None or _VIA in request.headers.get("via", ""):
            raise _no_leader(succession.hindrance if address is None else "a service is taking over")
        try:
            # Not in the loop's own threads: calls that hang on a frozen leader would hold up the takeover.
            answer = await run_in_threadpool(_send, address, request, await read_body(request))
        except (OSError, http.client.HTTPException):
            raise _no_leader(f"the service at {address} does not answer") from None
        headers = {name: value for name, value in answer.getheaders() if name.lower() not in _NOT_PASSED_ON}
        return StreamingResponse(_parts(answer), answer.status, headers)

    return app


def _no_leader(why: str) -> HTTPException:
    return HTTPException(503, f"no reputation service leads: {why}", {"Retry-After": "1"})


def _send(address: str, request: Request, body: bytes) -> http.client.HTTPResponse:
    headers = {name: value for name, value in request.headers.items() if name not in _NOT_PASSED_ON}
    query = request.scope["query_string"].decode("latin-1")
    target = quote(request.scope["path"]) + (f"?{query}" if query else "")
    connection = http.client.HTTPConnection(*split_address(address), timeout=_TIMEOUT_S)
    try:
        # With `close`, the connection ends with the answer.
        connection.request(
            request.method, target, body or None, headers | {"via": _VIA, "connection": "close"}
        )
        return connection.getresponse()
    except BaseException:
        connection.close()
        raise


def _parts(answer: http.client.HTTPResponse) -> Iterator[bytes]:
    with closing(answer):
        while part := answer.read(_PART_BYTES):
            yield part
