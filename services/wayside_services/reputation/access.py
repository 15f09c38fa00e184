"""Who may call the REST API."""

import hmac
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from wayside_services.addresses import is_loopback

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


class Access:
    def __init__(self, token: str, *, loopback_only: bool) -> None:
        self._token, self._loopback_only = token.encode(), loopback_only

    async def control(self, bearer: Bearer) -> None:
        if bearer is None or not hmac.compare_digest(bearer.credentials.encode(), self._token):
            detail = "this call needs the fleet's token, as `Authorization: Bearer TOKEN`"
            raise HTTPException(401, detail, headers={"WWW-Authenticate": "Bearer"})

    async def read(self, request: Request, bearer: Bearer) -> None:
        # A web page can point its own host name at 127.0.0.1, so the name that was asked for counts too.
        host = request.headers.get("host", "")
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if not (self._loopback_only and is_loopback(name)):
            await self.control(bearer)
