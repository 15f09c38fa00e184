"""The journal, the round records and the timeline, as they lie in the store."""

import asyncio
import json
import secrets
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol, TypeVar

from pydantic import TypeAdapter, ValidationError

from wayside.errors import InputError
from wayside.protocol.journal import Journal, RoundRecord
from wayside_services.reputation.store import REVISION, Store, StoreDown
from wayside_services.reputation.timeline import Event

Result = TypeVar("Result")

_JOURNAL, _TIMELINE = "journal", "timeline"
_RETRY_S = 0.5
_EVENTS = TypeAdapter(list[Event])


class Revision(Protocol):
    def __call__(self, *, after: str | None, revision: str) -> None: ...


class Archive:
    def __init__(self, store: Store) -> None:
        self.trouble: str | None = None
        """Why the store is out of reach, while it is."""
        self._store = store
        self._revision: str | None = None
        self._writing = asyncio.Lock()

    async def load(self) -> tuple[Journal | None, list[Event]]:
        self._revision, journal, events = await self._read([REVISION, _JOURNAL, _TIMELINE])
        try:
            return Journal.model_validate_json(journal) if journal else None, _EVENTS.validate_json(
                events or "[]"
            )
        except ValidationError:
            raise InputError("the store's journal is damaged, or from a newer release") from None

    async def save(self, journal: Journal, record: RoundRecord | None = None) -> None:
        entries = {f"round/{record.number}": record.model_dump_json()} if record else {}
        await self._write(entries | {_JOURNAL: journal.model_dump_json()})

    async def save_metrics(self, number: int, metrics: Mapping[str, float]) -> None:
        await self._write({f"metrics/{number}": json.dumps(metrics)})

    async def save_timeline(self, events: Sequence[Event]) -> None:
        await self._write({_TIMELINE: _EVENTS.dump_json(list(events)).decode()})

    async def rounds(self, numbers: Sequence[int]) -> list[RoundRecord]:
        """Those of these rounds that have ended. Raises `StoreDown`."""
        values = await self._read([f"{kind}/{number}" for number in numbers for kind in ("round", "metrics")])
        return [
            RoundRecord.model_validate_json(record).but(metrics=json.loads(metrics or "null"))
            for record, metrics in zip(values[0::2], values[1::2], strict=True)
            if record is not None
        ]

    async def probe(self) -> None:
        await self._read([REVISION])

    async def is_behind(self) -> bool:
        """Whether someone else has written since `load`."""
        return await self._read([REVISION]) != [self._revision]

    async def revise(self, write: Revision) -> None:
        """Try once a write that is not the store's own. It must follow what was loaded, as all do."""
        revision = _new_revision()
        await self.call(lambda: write(after=self._revision, revision=revision))
        self._revision = revision

    async def persist(self, operation: Callable[[], None]) -> None:
        """Waits out an outage: nothing may take effect before it is stored."""
        while True:
            try:
                return await self.call(operation)
            except StoreDown:
                await asyncio.sleep(_RETRY_S)

    async def call(self, operation: Callable[[], Result]) -> Result:
        try:
            result = await asyncio.to_thread(operation)
        except StoreDown as error:
            self.trouble = str(error)
            raise
        self.trouble = None
        return result

    async def _read(self, keys: Sequence[str]) -> list[str | None]:
        return await self.call(lambda: self._store.read(keys))

    async def _write(self, entries: Mapping[str, str]) -> None:
        async with self._writing:
            revision = _new_revision()
            await self.persist(lambda: self._store.write(entries, after=self._revision, revision=revision))
            self._revision = revision


def _new_revision() -> str:
    return secrets.token_hex(8)
