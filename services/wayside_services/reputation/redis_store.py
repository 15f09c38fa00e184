"""The store in Redis."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, cast

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from wayside.errors import InputError
from wayside_services.reputation.store import REVISION, StoreDown, Superseded

_TIMEOUT_S = 3
_DURABLE = {"appendonly": "yes", "appendfsync": "always", "maxmemory-policy": "noeviction"}

# ARGV: the revision's field, the revision expected, the new one, then fields and values.
_WRITE = """
local current = redis.call('HGET', KEYS[1], ARGV[1]) or ''
if current ~= ARGV[2] and current ~= ARGV[3] then return 0 end
redis.call('HSET', KEYS[1], ARGV[1], unpack(ARGV, 3))
return 1
"""


class RedisStore:
    def __init__(self, url: str, run: str) -> None:
        try:
            self._redis = redis.Redis.from_url(
                url,
                socket_timeout=_TIMEOUT_S,
                socket_connect_timeout=_TIMEOUT_S,
                retry=Retry(NoBackoff(), 1),
            )
        except ValueError:
            # The library's message may quote a part of the password.
            raise InputError(
                "the Redis URL is malformed; it looks like redis://:PASSWORD@HOST:PORT/0"
            ) from None
        self.hash = f"wayside:{run}"
        self._is_checked = False

    def read(self, keys: Sequence[str]) -> list[str | None]:
        with self.connected() as client:
            values = cast(list[bytes | None], client.hmget(self.hash, list(keys))) if keys else []
        return [None if value is None else value.decode() for value in values]

    def write(self, entries: Mapping[str, str], *, after: str | None, revision: str) -> None:
        fields = [part for entry in entries.items() for part in entry]
        with self.connected() as client:
            if not client.eval(_WRITE, 1, self.hash, REVISION, after or "", revision, *fields):
                raise Superseded

    def key(self, name: str) -> str:
        """For what this fleet keeps beside its hash."""
        return f"{self.hash}:{name}"

    @contextmanager
    def connected(self) -> Iterator[redis.Redis]:
        try:
            if not self._is_checked:
                self._check_durability()
                self._is_checked = True
            yield self._redis
        except redis.AuthenticationError:
            raise InputError("Redis refused the password in the store's URL") from None
        except redis.RedisError as error:
            self._is_checked = False
            raise StoreDown(str(error)) from None

    def _check_durability(self) -> None:
        """With its defaults, Redis loses acknowledged writes when it is killed."""
        try:
            settings = cast(dict[str, Any], self._redis.config_get(*_DURABLE))
        except redis.ResponseError:
            return  # Hosted Redis hides its configuration. A lost write still shows, as `Superseded`.
        if wrong := [f"{name} {value}" for name, value in _DURABLE.items() if settings.get(name) != value]:
            raise InputError(f"this Redis could lose published rounds; configure it with {', '.join(wrong)}")
