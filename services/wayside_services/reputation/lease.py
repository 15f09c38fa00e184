"""Which of several reputation services leads.

Taking the lease is a write to the store, so every later write of an earlier holder fails, whatever the clocks
say. The lease's time only decides how soon another service may try.
"""

import asyncio
import secrets
import threading
import time
from contextlib import suppress
from typing import Any, cast

from wayside.errors import InputError
from wayside_services.reputation.redis_store import RedisStore
from wayside_services.reputation.store import REVISION, StoreDown, Superseded

_RENEWALS_PER_LEASE = 8

# KEYS: the store's hash, the lease. ARGV: the holder's mark, its address, milliseconds, then a script's own.
_ONLY_THE_HOLDER = "if redis.call('HGET', KEYS[1], 'holder') ~= ARGV[1] then return 0 end\n"
_EXTEND = "redis.call('SET', KEYS[2], ARGV[2], 'PX', ARGV[3])\n"
_TAKE = f"""
if redis.call('EXISTS', KEYS[2]) == 1 or (redis.call('HGET', KEYS[1], '{REVISION}') or '') ~= ARGV[4] then
  return 0
end
redis.call('HSET', KEYS[1], 'holder', ARGV[1], '{REVISION}', ARGV[5])
{_EXTEND}"""


def holder_address(store: RedisStore) -> str | None:
    """Where the leading service answers REST calls, while its lease lasts."""
    with store.connected() as client:
        address = cast(bytes | None, client.get(store.key("lease")))
    return address.decode() if address else None


class Lease:
    def __init__(self, store: RedisStore, address: str, seconds: float) -> None:
        self._store, self._address, self._seconds = store, address, seconds
        self._mark = secrets.token_hex(8)
        self._held_until = 0.0

    @property
    def is_held(self) -> bool:
        return time.monotonic() < self._held_until

    def take(self, *, after: str | None, revision: str) -> None:
        """Raises `Superseded` if the lease is another's, or the last write was not `after`."""
        self._extend(_TAKE, after or "", revision)

    def renew(self) -> None:
        """A lease that ran out is still this service's if nobody took it, as after an outage of the store."""
        self._extend(_ONLY_THE_HOLDER + _EXTEND)

    def run_as_holder(self, script: str, *arguments: Any) -> None:
        self._run(_ONLY_THE_HOLDER + script, *arguments)

    async def keep(self) -> None:
        """Renews in a thread of its own: a large model can keep the loop and its workers busy for seconds."""
        loop, lost = asyncio.get_running_loop(), asyncio.Event()

        def renew_until_lost() -> None:
            with suppress(Superseded):
                while True:
                    with suppress(StoreDown, InputError):  # The archive meets the same trouble, and tells it.
                        self.renew()
                    time.sleep(self._seconds / _RENEWALS_PER_LEASE)
            with suppress(RuntimeError):  # A refused write has already closed the loop.
                loop.call_soon_threadsafe(lost.set)

        threading.Thread(target=renew_until_lost, daemon=True).start()
        await lost.wait()
        raise Superseded

    def _extend(self, script: str, *arguments: Any) -> None:
        asked_at = time.monotonic()  # Redis starts its clock later, so the lease ends here first.
        self._run(script, *arguments)
        self._held_until = asked_at + self._seconds

    def _run(self, script: str, *arguments: Any) -> None:
        keys = self._store.hash, self._store.key("lease")
        terms = self._mark, self._address, round(1000 * self._seconds)
        with self._store.connected() as client:
            if not client.eval(script + "return 1", len(keys), *keys, *terms, *arguments):
                self._held_until = 0.0
                raise Superseded
