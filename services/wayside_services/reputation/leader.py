"""The coordinator joined to the store and the checkpoints: the one place where a step takes effect."""

import asyncio
import functools
import time
from collections.abc import Callable
from contextlib import suppress

from wayside.protocol.coordinator import Coordinator, Entry, State
from wayside.protocol.journal import RoundRecord
from wayside.protocol.members import REPUTATION, Member
from wayside.protocol.pace import Pace
from wayside.protocol.selecting import Selection
from wayside.protocol.steps import Recovery
from wayside_services.reputation.store import StoreDown
from wayside_services.reputation.succession import Succession
from wayside_services.reputation.timeline import Kind, Timeline
from wayside_services.runtime import Changes, log, wait_for

_TICK_S = 0.25


class Leader:
    def __init__(self, coordinator: Coordinator, succession: Succession, timeline: Timeline) -> None:
        self.coordinator, self.timeline = coordinator, timeline
        self.archive, self.checkpoints = succession.archive, succession.checkpoints
        self.inputs = Changes()
        """An RSU reported or answered."""
        self.commits = Changes()
        self.unevaluated: dict[int, bytes] = {}
        """Published models that wait for their scores, by round; they are not pruned meanwhile."""
        self.is_recovering = False
        self.on_record: list[Callable[[RoundRecord], None]] = []
        self._succession = succession
        self._turn = asyncio.Lock()
        self._last_mark: tuple[str, int] | None = None

    @classmethod
    async def resume(cls, succession: Succession, member: Member, pace: Pace) -> "Leader":
        journal, events = await succession.inherit()
        leader = cls(Coordinator(member, journal, pace, time.time()), succession, Timeline(events))
        how = "took the lease" if succession.lease else "started"
        leader.note("started", REPUTATION, f"the reputation service {how}")
        return leader

    def state(self, now: float) -> tuple[State, str]:
        if self.archive.trouble is not None:
            return "waiting", f"the store is out of reach ({self.archive.trouble})"
        return self.coordinator.state(now)

    def note(self, kind: Kind, subject: str, text: str) -> None:
        self.timeline.add(kind, subject, text, self.coordinator.journal.last_number)

    def mark(self, step: str) -> None:
        """Log that the round has reached one of the protocol's eight steps."""
        if (mark := (step, self.coordinator.journal.last_number)) != self._last_mark:
            self._last_mark = mark
            log("step", step=step, round=mark[1])

    async def lead(self) -> None:
        while True:
            change = self.inputs.next()
            async with self._turn:
                action = self.coordinator.step(time.time())
                if (entry := await self._work_out(action)) is not None:
                    await self._commit(entry)
            if action is None:
                await wait_for(change, _TICK_S)

    async def command(self, make_entry: Callable[[], Entry]) -> None:
        """A step that an operator asks for. Raises `StoreDown` rather than wait out an outage."""
        await self.archive.probe()

        async def in_turn() -> None:
            async with self._turn:
                await self._commit(make_entry())

        # A write cannot be taken back, so it is seen through even if the operator hangs up.
        await asyncio.shield(in_turn())
        self.inputs.notify()

    async def watch_fleet(self) -> None:
        """Keep the timeline of who comes and goes. Members that are still starting are not down."""
        presence, started = self.coordinator.presence, time.time()
        while True:
            with suppress(StoreDown):
                await self.archive.probe()
            now = time.time()
            up = presence.rsus | presence.vehicles(now)
            down = {vehicle: "unheard" for vehicle in presence.via if presence.is_gone(vehicle, now)}
            if now - started > self.coordinator.pace.gather_s:
                down |= presence.lost
            if self.archive.trouble is None:
                up.add("store")
            else:
                down["store"] = "unreachable"
            for name in up:
                self.note("up", name, "is back")
            for name, why in down.items():
                self.note("down", name, why)
            await asyncio.sleep(4 * _TICK_S)

    async def save_timeline(self) -> None:
        while True:
            if not self.timeline.is_saved:
                self.timeline.is_saved = True
                await self.archive.save_timeline(self.timeline.events)
            await asyncio.sleep(4 * _TICK_S)

    async def _work_out(self, action: Entry | Selection | Recovery | None) -> Entry | None:
        if isinstance(action, Selection):
            last_step = functools.partial(self.checkpoints.last_step, self.coordinator.journal.models)
            return self.coordinator.selected(
                action, await asyncio.to_thread(action.run, last_step), time.time()
            )
        return await self._recover(action) if isinstance(action, Recovery) else action

    async def _recover(self, recovery: Recovery) -> Entry | None:
        write_model = functools.partial(self.checkpoints.add_updated, self.coordinator.journal.models)
        self.is_recovering = True
        try:
            outcome = await asyncio.to_thread(recovery.run, write_model)
        finally:
            self.is_recovering = False
        self.mark("recover")
        return self.coordinator.concluded(recovery, outcome, time.time())

    async def _commit(self, entry: Entry) -> None:
        if entry.step == "publish":
            await self._succession.share(entry.journal)
        await self.archive.save(entry.journal, entry.record)
        self.coordinator.commit(entry, time.time())
        self.mark(entry.step)
        if entry.record is not None:
            self._tell(entry.record)
        self.commits.notify()
        if entry.step == "publish":
            await self._succession.unshare_older(entry.journal)
            await self.checkpoints.prune([*entry.journal.models, *self.unevaluated.values()])

    def _tell(self, record: RoundRecord) -> None:
        for rsu in record.wrong_rsus:
            self.note("wrong-answer", rsu, "gave a wrong share and was left out")
        for vehicle, reason in record.rejected.items():
            self.note("rejected", vehicle, reason)
        if record.reason is not None:
            self.note("aborted", REPUTATION, record.reason)
        for listener in self.on_record:
            listener(record)
