"""The web server. Its connections stay open when a standby begins to lead, and answers with another app."""

import asyncio
import contextlib
import socket
from collections.abc import Generator

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

_MAX_CONNECTIONS = 512


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Generator[None, None, None]:
        """Signals end the whole process, not only its web server."""
        yield


class Front:
    def __init__(self, listener: socket.socket, tasks: asyncio.TaskGroup) -> None:
        self._listener, self._tasks = listener, tasks
        self._app: ASGIApp | None = None

    def show(self, app: ASGIApp) -> None:
        if self._app is None:
            config = uvicorn.Config(
                self, log_config=None, access_log=False, lifespan="off", limit_concurrency=_MAX_CONNECTIONS
            )
            self._tasks.create_task(_Server(config).serve([self._listener]))
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        assert self._app is not None
        await self._app(scope, receive, send)
