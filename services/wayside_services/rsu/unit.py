"""The RSU's state machine joined to its disk and its peers."""

import asyncio
import functools
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterable, Awaitable, Callable, Coroutine, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, BinaryIO, TypeVar

from wayside.proto.v1.round_pb2 import (
    Manifest,
    Receipt,
    Report,
    Signed,
    SketchRequest,
    SketchShare,
    SumRequest,
)
from wayside.proto.v1.rsu_pb2 import CopyRequest, Name, Signature
from wayside.proto.v1.rsu_pb2_grpc import PeerStub
from wayside.protocol.answers import Answers
from wayside.protocol.envelope import envelope_name
from wayside.protocol.members import Member
from wayside.protocol.roadside import Held, Roadside, fresh_ledger
from wayside.protocol.wire import Refused, verify
from wayside.sharing.field import Elements
from wayside_services.folders import MemberFolder
from wayside_services.rsu.disk import Disk, delete
from wayside_services.rsu.news import Backlog, News
from wayside_services.runtime import Changes, log, wait_for, warn
from wayside_services.transport import Dialler, Unavailable, calling

Result = TypeVar("Result")

_QUESTION_TIMEOUT_S = 10
_TRANSFER_TIMEOUT_S = 600
_MODEL_WAIT_S = 30.0
_SEARCHES_AT_ONCE = 8
_FETCH_BYTES, _MOST_FETCHES = 4 * 2**20, 8
"""From each peer at once. Small envelopes mostly wait for the disk's sync, which several can share."""


@dataclass
class _RoundWork:
    """All that is thrown away when a round ends."""

    answers: Answers
    informed: set[str] = field(default_factory=set)
    """The peers that are known to have heard of the round."""
    fetches: defaultdict[bytes, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))
    computing: asyncio.Lock = field(default_factory=asyncio.Lock)


class Unit:
    def __init__(self, folder: MemberFolder, member: Member) -> None:
        self.member, self.fleet, self.disk = member, member.fleet, Disk(folder)
        if (ledger := self.disk.read_ledger()) is None:
            warn("no ledger found; rejoining at the next round")
            self.disk.keep_ledger(ledger := fresh_ledger(member, time.time()))
        self.roadside = Roadside(member, ledger, self.disk.keep_ledger)
        self.notices, self.changes = Changes(), Changes()
        self.listeners: Counter[str] = Counter()
        self.news = News()
        self._models, self._models_arriving = Changes(), 0
        self._peers = [rsu.name for rsu in self.fleet.rsus if rsu.name != member.name]
        at_once = min(max(_FETCH_BYTES // self.fleet.body_bytes, 1), _MOST_FETCHES)
        self._peer_turns = {peer: asyncio.Semaphore(at_once) for peer in self.fleet.points}
        self._dialler = Dialler(folder, member, PeerStub)
        self._work = self._new_work()
        self._sealed: tuple[int, Elements] | None = None
        self._background: set[asyncio.Task[Any]] = set()

    def hear(self, notice: Signed) -> None:
        before, round_before = self.roadside.bulletin, self.roadside.round_hash
        self.roadside.hear(notice)
        bulletin = self.roadside.bulletin
        if bulletin is None or bulletin is before:
            return
        if self.roadside.round_hash != round_before:
            self._work = self._new_work()
            self.news.clear()
            self._reload_envelopes()
        outdated = self.disk.outdated(self.roadside.round_hash, bulletin.publication.model)
        self._spawn(asyncio.to_thread(delete, outdated))
        self._models.notify()
        self.notices.notify()
        self.changes.notify()

    def report(self, backlog: Backlog) -> Report:
        bulletin = self.roadside.bulletin
        state = Report(
            revision=bulletin.revision if bulletin else 0,
            has_model=bulletin is not None and self.disk.model(bulletin.publication.model).exists(),
            vehicles=self.listeners,
        )
        return backlog.move_into(state)

    def tell(self, subject: Hashable, item: Report) -> None:
        self.news.add(subject, item)
        self.changes.notify()

    async def receive_model(self, chunks: AsyncIterable[Any]) -> None:
        if self.roadside.bulletin is None:
            raise Refused("no notice names a model")
        model = self.roadside.bulletin.publication.model
        self._models_arriving += 1
        try:
            await self.disk.receive_model(model, chunks, self.fleet.largest_model_bytes)
        finally:
            self._models_arriving -= 1
            self._models.notify()
        self.changes.notify()

    async def open_model(self, model: bytes) -> BinaryIO:
        """A notice arrives ahead of the model that it names, and a large one takes long."""
        give_up = time.monotonic() + _MODEL_WAIT_S
        while (bulletin := self.roadside.bulletin) and bulletin.publication.model == model:
            with suppress(FileNotFoundError):
                return self.disk.model(model).open("rb")
            if time.monotonic() > give_up and not self._models_arriving:
                break
            await wait_for(self._models.next(), _MODEL_WAIT_S)
        raise Unavailable("it does not have that model")

    async def receive(self, held: Held, chunks: AsyncIterable[Any]) -> None:
        await self.disk.receive_body(held, chunks, self.fleet.body_bytes)
        self.roadside.store(held)

    async def receipt(self, held: Held) -> Receipt:
        """Have the peers copy the envelope. Returns once enough have; the others carry on."""
        assert self.roadside.bulletin is not None
        work, signatures = self._work, {self.member.name: self.roadside.sign_for(held.name)}
        notice = self.roadside.bulletin.signed

        async def copy(peer: str) -> None:
            answer = None
            if peer in work.informed:  # The notice names the whole cohort, so it goes only where needed.
                with suppress(Refused), calling():  # The peer may have restarted.
                    answer = await self._copy(peer, CopyRequest(manifest=held.manifest))
            answer = answer or await self._copy(peer, CopyRequest(notice=notice, manifest=held.manifest))
            work.informed.add(peer)
            verify(self.fleet.rsu(peer).key, "receipt", held.name, answer.signature)
            signatures[peer] = answer.signature

        if not await self._ask_peers(copy, until=lambda: len(signatures) >= self.fleet.copies):
            raise Unavailable(
                f"only {len(signatures)} of the {self.fleet.copies} RSUs needed took the envelope"
            )
        receipt = Receipt(label=held.manifest.label, signatures=signatures)
        log("envelope receipted", vehicle=held.header.vehicle)
        if work is self._work:
            self.tell(held.name, Report(receipts=[receipt]))
        return receipt

    async def fetch(self, held: Held, peer: str) -> None:
        """In turns for each peer, so memory does not grow with the cohort."""
        async with self._peer_turns[self.fleet.rsu(peer).name], self._work.fetches[held.name]:
            if held.name not in self.roadside.held:
                call = self._dialler[peer].GetBody(Name(hash=held.name), timeout=_TRANSFER_TIMEOUT_S)
                try:
                    with calling():
                        await self.receive(held, call)
                finally:
                    call.cancel()

    async def obtain(self, name: bytes) -> Held:
        if name not in self.roadside.held:
            await self._find_envelope(name)
        return self.roadside.find(name)

    async def sketch(self, request: SketchRequest) -> list[SketchShare]:
        await self._complete(request)
        envelopes, self._sealed = self.roadside.pledge_sketch(request), None
        return await self._compute(lambda answers: answers.sketches(request, envelopes))

    async def sum(self, request: SumRequest) -> Elements:
        await self._complete(request)
        envelopes, number = self.roadside.pledge_sum(request), self.roadside.round.terms.number
        share = await self._compute(lambda answers: answers.sum(envelopes))
        self._sealed = (number, share)
        return share

    def published_share(self, model: bytes) -> Elements:
        """Only of a published round: a sum that was not published is not the vehicles' to see."""
        publication = self.roadside.bulletin.publication if self.roadside.bulletin else None
        if not (
            publication
            and self._sealed
            and (publication.model, publication.round) == (model, self._sealed[0])
        ):
            raise Unavailable("this RSU has no share of that model's sum")
        return self._sealed[1]

    async def _copy(self, peer: str, request: CopyRequest) -> Signature:
        return await self._dialler[peer].Copy(request, timeout=_TRANSFER_TIMEOUT_S)

    async def _compute(self, work: Callable[[Answers], Result]) -> Result:
        round_work = self._work

        async def in_turn() -> Result:
            async with round_work.computing:
                return await asyncio.to_thread(work, round_work.answers)

        # A thread cannot be cancelled, so the lock must outlive a caller who hangs up.
        return await asyncio.shield(self._spawn(in_turn()))

    async def _complete(self, request: SketchRequest | SumRequest) -> None:
        """Step 3: fetch the envelopes, and then the seeds, that this RSU lacks."""
        await _search(self._find_envelope, self.roadside.lacking(request))
        held = [name for name in request.envelopes if name in self.roadside.held]
        await _search(self._find_seeds, list(filter(self.roadside.lacks_seeds, held)))

    async def _find_envelope(self, name: bytes) -> None:
        async def fetch_from(peer: str) -> None:
            manifest: Manifest = await self._dialler[peer].GetManifest(
                Name(hash=name), timeout=_QUESTION_TIMEOUT_S
            )
            if envelope_name(manifest.label) == name:
                await self.fetch(self.roadside.admit(manifest, time.time()), peer)

        await self._ask_peers(fetch_from, until=lambda: name in self.roadside.held)

    async def _find_seeds(self, name: bytes) -> None:
        async def take_from(peer: str) -> None:
            answer = await self._dialler[peer].GetSeeds(Name(hash=name), timeout=_QUESTION_TIMEOUT_S)
            self.roadside.add_seeds(name, answer.seeds)

        await self._ask_peers(take_from, until=lambda: not self.roadside.lacks_seeds(name))

    async def _ask_peers(self, ask: Callable[[str], Awaitable[None]], until: Callable[[], bool]) -> bool:
        """Ask all at once, so that a silent peer delays nothing that the others can give."""

        async def attempt(peer: str) -> None:
            with suppress(Refused, Unavailable), calling():
                await ask(peer)

        pending = {self._spawn(attempt(peer)) for peer in self._peers}
        while pending and not until():
            done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        return until()

    def _new_work(self) -> _RoundWork:
        open_body = functools.partial(self.disk.body, self.roadside.round_hash or b"")
        return _RoundWork(Answers(self.fleet, self.roadside.point, open_body))

    def _reload_envelopes(self) -> None:
        """After a restart, the envelopes that this RSU signed for are still on its disk."""
        for manifest in self.disk.manifests(self.roadside.round_hash) if self.roadside.round_hash else ():
            with suppress(Refused):
                self.roadside.store(self.roadside.admit(manifest, time.time()))

    def _spawn(self, work: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)
        return task


async def _search(find: Callable[[bytes], Awaitable[None]], names: Iterable[bytes]) -> None:
    """A few at a time: thousands of questions at once would time out in each other's way."""
    remaining = iter(names)

    async def work_through() -> None:
        for name in remaining:
            await find(name)

    await asyncio.gather(*(work_through() for _ in range(_SEARCHES_AT_ONCE)))
