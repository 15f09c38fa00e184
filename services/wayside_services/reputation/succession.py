"""All that a service waits for before it leads: the store, the newest models and perhaps the lease."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from wayside.errors import InputError
from wayside.protocol.fleet import Fleet
from wayside.protocol.journal import Journal
from wayside.protocol.wire import digest
from wayside_services.addresses import split_address
from wayside_services.folders import MemberFolder
from wayside_services.reputation.archive import Archive
from wayside_services.reputation.checkpoints import Checkpoints
from wayside_services.reputation.first_model import find_first_model
from wayside_services.reputation.lease import Lease, holder_address
from wayside_services.reputation.mirror import Mirror
from wayside_services.reputation.redis_store import RedisStore
from wayside_services.reputation.store import Store, StoreDown, Superseded
from wayside_services.reputation.timeline import Event
from wayside_services.runtime import log

_POLL_S = 0.25
_STORE_PATIENCE_S = 10


@dataclass(frozen=True)
class Standby:
    address: str
    """Where the other services reach this one's REST API."""
    lease_s: float

    def __post_init__(self) -> None:
        split_address(self.address)


class Succession:
    def __init__(self, folder: MemberFolder, fleet: Fleet, store: Store, standby: Standby | None) -> None:
        self.archive, self.checkpoints = Archive(store), Checkpoints(folder.state / "checkpoints", fleet)
        self.lease: Lease | None = None
        self.leader_address: str | None = None
        self.hindrance = "it is starting"
        self._folder, self._fleet = folder, fleet
        self._redis = store if isinstance(store, RedisStore) else None
        self._mirror = Mirror(self._redis, self.checkpoints) if self._redis else None
        self._stored: tuple[Journal | None, list[Event]] | None = None
        if standby is not None:
            if self._redis is None:
                raise InputError("--standby needs a Redis that the services share: add --store redis://...")
            self.lease = Lease(self._redis, standby.address, standby.lease_s)

    async def wait(self, on_wait: Callable[[], None]) -> None:
        give_up = time.monotonic() + _STORE_PATIENCE_S
        while True:
            try:
                hindrance = await self._attempt()
                give_up = time.monotonic() + _STORE_PATIENCE_S
            except StoreDown as error:
                if self.lease is None:
                    if time.monotonic() > give_up:
                        raise InputError(f"cannot reach the store: {error}") from None
                    await asyncio.sleep(_POLL_S)
                    continue
                hindrance = f"the store is out of reach ({error})"
            if hindrance is None:
                self.hindrance, self.leader_address = "a service is taking over", None
                return
            if hindrance != self.hindrance:
                self.hindrance = hindrance
                log("standing by", reason=hindrance)
            on_wait()
            await asyncio.sleep(_POLL_S)

    async def inherit(self) -> tuple[Journal, list[Event]]:
        """After `wait`: the journal to go on from, which a new fleet first needs made, and the timeline."""
        assert self._stored is not None
        journal, events = self._stored
        if journal is None:
            journal = Journal.first(self._fleet, await asyncio.to_thread(self._add_first))
            await self.share(journal)
            await self.archive.save(journal)
        else:
            await asyncio.to_thread(self.checkpoints.load, journal.models[0])
            await self.share(journal)  # The service before may have run alone.
        return journal, events

    async def share(self, journal: Journal) -> None:
        """Before the journal is stored: whoever reads it must find its models."""
        if self.lease and (mirror := self._mirror):
            await self.archive.persist(lambda: mirror.put(journal.models))

    async def unshare_older(self, journal: Journal) -> None:
        if (lease := self.lease) and (mirror := self._mirror):
            await self.archive.persist(lambda: mirror.prune(journal.models, lease))

    async def _attempt(self) -> str | None:
        """What still keeps this service from leading."""
        if redis := self._redis:
            self.leader_address = await self.archive.call(lambda: holder_address(redis))
        if self.leader_address and self.lease is None:
            raise InputError(
                f"the reputation service at {self.leader_address} leads this fleet; start this one with "
                "--standby, or a few seconds after that one has stopped"
            )
        if self._stored is None or await self.archive.is_behind():
            self._stored = await self.archive.load()
        journal, _ = self._stored
        lack = await (self._fetch_models(journal) if journal else self._find_first_model())
        if self.leader_address:
            return f"the service at {self.leader_address} leads"
        if lack is None and self.lease:
            try:
                await self.archive.revise(self.lease.take)
            except Superseded:
                return "a service is taking over"
        return lack

    async def _fetch_models(self, journal: Journal) -> str | None:
        if not (mirror := self._mirror):
            return None
        if not await self.archive.call(lambda: mirror.fetch(journal.models)) and self.lease:
            return "the newest models are not in the store: start the service that has them with --standby"
        if self.leader_address:
            await self.checkpoints.prune(journal.models)
        return None

    async def _find_first_model(self) -> str | None:
        if await asyncio.to_thread(find_first_model, self._folder):
            return None
        return f"copy the fleet's {self._folder.first_model.name} to {self._folder.delivered_first_model}"

    def _add_first(self) -> bytes:
        first = (find_first_model(self._folder) or self._folder.first_model).read_bytes()
        if self.checkpoints.others([digest(first)]):
            raise InputError(
                "this fleet has published models that the store has no record of: is it the same store?"
            )
        return self.checkpoints.add(first)
