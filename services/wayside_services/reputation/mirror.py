"""The newest checkpoints in Redis, from where a standby on another machine fetches them."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import cast

from wayside_services.reputation.checkpoints import Checkpoints
from wayside_services.reputation.lease import Lease
from wayside_services.reputation.redis_store import RedisStore

NEEDED_MODELS = 2
"""A round reads the newest model, and the step to it from the one before."""

# Small enough that a renewal never waits long; with Redis's header, it just fills an allocation of 4 MiB.
_PART_BYTES = 4 * 2**20 - 64

# ARGV from 4: the set of mirrored models, the prefix of their keys, and the names to keep.
_PRUNE = """
local kept = {}
for index = 6, #ARGV do kept[ARGV[index]] = true end
for _, name in ipairs(redis.call('SMEMBERS', ARGV[4])) do
  if not kept[name] then
    redis.call('UNLINK', ARGV[5] .. name)
    redis.call('SREM', ARGV[4], name)
  end
end
"""


class _Pruned(Exception):
    """The model is not in the store, or no longer."""


class Mirror:
    """Each model is a hash of numbered parts, and an empty part ends it. All calls may raise `StoreDown`."""

    def __init__(self, store: RedisStore, checkpoints: Checkpoints) -> None:
        self._store, self._checkpoints = store, checkpoints
        self._names, self._prefix = store.key("models"), store.key("model:")

    def put(self, models: Sequence[bytes]) -> None:
        """Call it before the journal names them. A key is its content's hash, so this needs no fence."""
        for model in models[:NEEDED_MODELS]:
            path, key = self._checkpoints.path(model), self._prefix + model.hex()
            with self._store.connected() as client, path.open("rb") as file:
                parts = -(-path.stat().st_size // _PART_BYTES) + 1
                if client.hlen(key) == parts:
                    continue
                for number in range(parts):
                    at_once = client.pipeline()
                    at_once.sadd(self._names, model.hex())
                    at_once.hset(key, mapping={str(number): file.read(_PART_BYTES)})
                    at_once.execute()

    def prune(self, models: Sequence[bytes], lease: Lease) -> None:
        """Fenced, or a service that was paused here would delete what its successor has published."""
        kept = [model.hex() for model in models[:NEEDED_MODELS]]
        lease.run_as_holder(_PRUNE, self._names, self._prefix, *kept)

    def fetch(self, models: Sequence[bytes]) -> bool:
        """Whether the needed ones are now on this service's disk."""
        try:
            for model in models[:NEEDED_MODELS]:
                if not self._checkpoints.path(model).exists():
                    self._checkpoints.add_copy(model, self._parts(model))
        except _Pruned:
            return False
        return True

    def _parts(self, model: bytes) -> Iterator[bytes]:
        for number in count():
            with self._store.connected() as client:
                part = cast(bytes | None, client.hget(self._prefix + model.hex(), str(number)))
            if part is None:
                raise _Pruned
            if not part:
                return
            yield part
