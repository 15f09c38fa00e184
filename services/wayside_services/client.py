"""The REST API as the commands call it. The standard library keeps `wayside status` quick to start."""

import http.client
import json
import urllib.error
import urllib.request
from typing import Any

from wayside.errors import InputError


class Unreachable(InputError):
    """The service is down, or cannot answer yet."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would carry the token to wherever it points."""

    def redirect_request(self, *arguments: Any) -> None:
        return None


class Client:
    def __init__(self, url: str, token: str | None = None, timeout_s: float = 10) -> None:
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        if not self.url.lower().startswith(("http://", "https://")):
            raise InputError(f"{url} is not an http or https URL")
        self._headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}
        self._timeout_s = timeout_s
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), _NoRedirects)

    def get(self, path: str) -> Any:
        try:
            return json.loads(self.request("GET", path))
        except ValueError:
            raise InputError(f"{self.url} does not answer as a reputation service does") from None

    def rounds(self, offset: int = 0) -> list[dict[str, Any]]:
        records: list[dict[str, Any]] = []
        while True:
            page = self.get(f"/v1/rounds?offset={offset + len(records)}")
            records += page["rounds"]
            if page["next_offset"] is None:
                return records

    def request(self, method: str, path: str, body: bytes | None = None) -> bytes:
        try:
            request = urllib.request.Request(self.url + path, body, self._headers, method=method)
            with self._opener.open(request, timeout=self._timeout_s) as response:
                content: bytes = response.read()
                return content
        except urllib.error.HTTPError as error:
            kind = Unreachable if error.code == http.HTTPStatus.SERVICE_UNAVAILABLE else InputError
            raise kind(f"{self.url}{path} answered {error.code}: {_detail(error)}") from None
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            raise Unreachable(f"no reputation service answers at {self.url}: {cause}") from None


def _detail(error: urllib.error.HTTPError) -> str:
    try:
        return str(json.load(error)["detail"])
    except (ValueError, KeyError, TypeError):
        return str(error.reason)
