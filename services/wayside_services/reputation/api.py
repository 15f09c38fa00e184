"""The REST API."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.types import Scope

from wayside.proto.v1.round_pb2 import Signed
from wayside.protocol.coordinator import Entry
from wayside.protocol.journal import RoundRecord
from wayside.protocol.wire import Refused, parse
from wayside_services.reputation import views
from wayside_services.reputation.access import Access
from wayside_services.reputation.archive import Archive
from wayside_services.reputation.leader import Leader
from wayside_services.reputation.metrics import registry_for
from wayside_services.reputation.store import StoreDown, Superseded
from wayside_services.reputation.timeline import Event

MAX_PAGE = 500
MAX_DENY_LIST_BYTES = 256 * 1024

_DASHBOARD = Path(__file__).with_name("dashboard")
_BINARY: dict[str, Any] = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_DASHBOARD_HEADERS = {
    # With trusted types required, the browser itself refuses to parse any string as markup.
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",  # Else an upgraded service meets the last release's scripts.
}
_NO_SCRIPTS = {
    "Content-Security-Policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:",
    "Cache-Control": "no-cache",
}

Offset = Annotated[int, Query(ge=0)]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE)]


class _Dashboard(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_DASHBOARD_HEADERS)
        return response


def create_app(leader: Leader, access: Access, safety_reports: Path) -> FastAPI:
    app = FastAPIOffline(title="Wayside", version=version("wayside"), redoc_url=None)
    shared: dict[int | str, dict[str, Any]] = {
        401: {"description": "The token is needed"},
        503: {"description": "The store is out of reach"},
    }
    for router, guard in (
        (_reads(leader, safety_reports), access.read),
        (_digests(leader, safety_reports), access.read),
        (_controls(leader), access.control),
    ):
        app.include_router(router, prefix="/v1", dependencies=[Depends(guard)], responses=shared)
    app.include_router(probes(leader.archive))
    app.include_router(_metrics(leader))
    app.mount("/dashboard", _Dashboard(directory=_DASHBOARD))

    @app.get("/", response_class=HTMLResponse, summary="The dashboard")
    async def dashboard() -> FileResponse:
        return FileResponse(_DASHBOARD / "index.html", headers=_DASHBOARD_HEADERS)

    @app.exception_handler(StoreDown)
    async def store_down(request: Request, error: StoreDown) -> JSONResponse:
        return JSONResponse({"detail": f"the store is out of reach ({error})"}, 503, {"Retry-After": "1"})

    @app.exception_handler(Superseded)
    async def superseded(request: Request, error: Superseded) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 503, {"Retry-After": "1"})

    return app


def _reads(leader: Leader, safety_reports: Path) -> APIRouter:
    router = APIRouter(tags=["read"])
    unknown: dict[int | str, dict[str, Any]] = {404: {"description": "There is none"}}

    @router.get("/status")
    async def status() -> views.Status:
        return views.status(leader)

    @router.get("/rounds")
    async def rounds(
        offset: Offset = 0,
        limit: Limit = 100,
        order: Literal["oldest", "newest"] = "oldest",
    ) -> views.RoundPage:
        """The rounds that have ended, published or aborted."""
        numbers = views.ended_rounds(leader)[:: 1 if order == "oldest" else -1]
        return views.RoundPage(
            rounds=[record async for record in views.records(leader, numbers[offset : offset + limit])],
            total=len(numbers),
            next_offset=offset + limit if offset + limit < len(numbers) else None,
        )

    @router.get("/rounds/{number}", responses=unknown)
    async def one_round(number: int) -> RoundRecord:
        if (current := views.open_round(leader)) and current.number == number:
            return current
        for record in await leader.archive.rounds([number]):
            return record
        raise HTTPException(404, f"there is no round {number}")

    @router.get("/vehicles")
    async def vehicles() -> list[views.Vehicle]:
        return views.vehicles(leader)

    @router.get("/vehicles/{name}", responses=unknown)
    async def one_vehicle(name: str, limit: Limit = 100) -> views.VehicleDetail:
        """With its history over the last `limit` rounds."""
        for vehicle in views.vehicles(leader):
            if vehicle.name == name:
                return await views.with_history(leader, vehicle, limit)
        raise HTTPException(404, "no vehicle of that name has been heard")

    @router.get("/rsus")
    async def rsus() -> list[views.Rsu]:
        return views.rsus(leader)

    @router.get("/events")
    async def events() -> list[Event]:
        """The newest faults and recoveries, oldest first."""
        return list(leader.timeline.events)

    @router.get("/safety", response_class=HTMLResponse, responses=unknown)
    def safety() -> FileResponse:
        """The newest report of `wayside safety assess` in the service's safety folder."""
        if reports := _reports_by_time(safety_reports):
            return FileResponse(reports[max(reports)], headers=_NO_SCRIPTS)
        raise HTTPException(404, "no safety report has been made")

    return router


def _digests(leader: Leader, safety_reports: Path) -> APIRouter:
    router = APIRouter(tags=["dashboard"])

    @router.get("/overview")
    async def overview(find: str = "", offset: Offset = 0, limit: Limit = 10) -> views.Overview:
        """The whole fleet in brief, with a page of the vehicles whose names contain `find`."""
        reports = await asyncio.to_thread(_reports_by_time, safety_reports)
        return views.overview(leader, find, slice(offset, offset + limit), max(reports, default=None))

    @router.get("/summaries")
    async def summaries(
        numbers: Annotated[list[int], Query(alias="round", max_length=MAX_PAGE)], reputations: bool = False
    ) -> list[views.RoundSummary]:
        """Those of the named rounds that have ended, in brief."""
        records = views.records(leader, numbers)
        return [views.summary(record, with_reputations=reputations) async for record in records]

    return router


def _reports_by_time(folder: Path) -> dict[float, Path]:
    reports = {}
    for path in folder.rglob("report.html"):
        with suppress(OSError):  # It may have been deleted since it was listed.
            reports[path.stat().st_mtime] = path
    return reports


def _controls(leader: Leader) -> APIRouter:
    router, coordinator = APIRouter(tags=["control"]), leader.coordinator

    async def command(make_entry: Callable[[], Entry], text: str) -> views.Status:
        await leader.command(make_entry)
        leader.note("control", coordinator.member.name, text)
        return views.status(leader)

    @router.get("/model", response_class=Response, responses={200: {"content": _BINARY}})
    async def model() -> FileResponse:
        """The newest checkpoint, as safetensors."""
        path = leader.checkpoints.path(coordinator.journal.models[0])
        return FileResponse(path, media_type="application/octet-stream", filename="model.safetensors")

    @router.post("/training/pause")
    async def pause() -> views.Status:
        """No step is taken after this returns. The open round stays open."""
        return await command(coordinator.pause, "training was paused")

    @router.post("/training/resume")
    async def resume() -> views.Status:
        return await command(lambda: coordinator.resume(time.time()), "training was resumed")

    @router.put(
        "/deny-list",
        openapi_extra={"requestBody": {"required": True, "content": _BINARY}},
        responses={400: {"description": "Not the CA's newest list"}, 413: {"description": "Too large"}},
    )
    async def deny_list(request: Request) -> views.Status:
        """Takes the CA-signed list that `wayside revoke` makes, and hands it to the RSUs."""
        body = await read_body(request)
        try:
            return await command(lambda: coordinator.revoke(parse(Signed, body)), "a deny list was adopted")
        except Refused as refusal:
            raise HTTPException(400, str(refusal)) from None

    return router


async def read_body(request: Request) -> bytes:
    """Only a deny list is ever sent."""
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > MAX_DENY_LIST_BYTES:
            raise HTTPException(413, f"a deny list has at most {MAX_DENY_LIST_BYTES} bytes")
    return bytes(body)


def probes(archive: Archive) -> APIRouter:
    router = APIRouter(tags=["probes"])

    @router.get("/healthz")
    async def healthy() -> dict[str, bool]:
        return {"healthy": True}

    @router.get("/readyz", responses={503: {"description": "The store is out of reach"}})
    async def ready() -> dict[str, bool]:
        """Ready means able to answer. Missing RSUs show in /v1/status, which must stay reachable."""
        if archive.trouble is not None:
            raise HTTPException(503, "the store is out of reach")
        return {"ready": True}

    return router


def _metrics(leader: Leader) -> APIRouter:
    router, registry = APIRouter(tags=["probes"]), registry_for(leader)

    @router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    async def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return router
