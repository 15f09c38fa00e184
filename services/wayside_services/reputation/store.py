"""The reputation service's store: text by key, written atomically and durably."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from wayside.errors import InputError

REVISION = "revision"
"""The key that every write sets. Its value is a random mark of that write."""


class StoreDown(Exception):
    """The store cannot be reached or written now. A write may or may not have happened; repeat it."""


class Superseded(InputError):
    """Someone else wrote to the store, or it lost a write. It ends the service."""

    def __init__(self) -> None:
        super().__init__("another reputation service has taken over this store, or the store lost data")


class Store(Protocol):
    def read(self, keys: Sequence[str]) -> list[str | None]: ...

    def write(self, entries: Mapping[str, str], *, after: str | None, revision: str) -> None:
        """All or nothing, and only if the last write was `after`, or was this one and its answer got lost."""


def open_store(url: str | None, default: Path, run: str) -> Store:
    """`run` keeps fleets apart that share a store."""
    from wayside_services.reputation.redis_store import RedisStore
    from wayside_services.reputation.sqlite_store import SqliteStore

    if url is None:
        return SqliteStore(default, run)
    scheme, _, rest = url.partition("://")
    if scheme == "sqlite" and rest.removeprefix("/"):
        return SqliteStore(Path(rest.removeprefix("/")), run)
    if scheme in ("redis", "rediss", "unix"):
        return RedisStore(url, run)
    raise InputError("the store's URL must be redis://HOST:PORT, rediss://HOST:PORT or sqlite:///FILE")
