"""An RSU, wired as `wayside_services.rsu` wires its unit and servicers. Public coroutines are its calls."""

import io
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from tests.simulation import mischief
from tests.simulation.kernel import TROUBLE, Changes, Unavailable, first_of
from wayside.proto.v1.round_pb2 import Receipt, Report
from wayside.protocol import roadside
from wayside.protocol.answers import Answers
from wayside.protocol.envelope import Envelope
from wayside.protocol.ledger import Ledger
from wayside.protocol.wire import Refused

STEPS = ["ledger kept", "upload begun", "envelope stored", "receipted", "sketched", "summed"]
_HEARTBEAT_S = 1.0
_MODEL_WAIT_S = 30.0
_COMPUTE_S = 0.2


@dataclass
class RsuDisk:
    ledger: str | None = None
    envelopes: dict[bytes, dict[bytes, Envelope]] = field(default_factory=dict)
    """By round, then by name."""
    model: bytes | None = None


class Unit:
    def __init__(self, host):
        self._host, self._world, self._disk = host, host.world, host.disk
        self._fleet, member = host.world.fleet, host.world.member(host)
        if self._disk.ledger is None:
            self._disk.ledger = roadside.fresh_ledger(member, host.now).model_dump_json()
        self._roadside = roadside.Roadside(member, Ledger.model_validate_json(self._disk.ledger), self._keep)
        self._notices, self._changes = Changes(), Changes()
        self._listeners, self._followers = Counter(), 0
        self._peers = [name for name in self._fleet.points if name != host.name]
        self._begin_round()

    # For vehicles.

    async def watch(self, call):
        sent = None
        self._listeners[call.caller.name] += 1
        self._changes.notify()
        try:
            while self._followers and (bulletin := self._roadside.bulletin):
                if bulletin is not sent:
                    call.send((sent := bulletin).signed)
                await self._notices.next
        finally:
            self._listeners -= {call.caller.name: 1}
        raise Unavailable("it has no link to the reputation service")

    async def download_model(self, call, model):
        give_up = self._host.now + _MODEL_WAIT_S
        while self._published_model() == model and self._host.now <= give_up:
            if self._disk.model == model:
                return await call.transfer()
            await self._host.sleep(_HEARTBEAT_S, unless=self._changes.next)
        raise Unavailable("it does not have that model")

    async def offer(self, call, manifest):
        held = self._roadside.admit_upload(call.caller.name, manifest, self._host.now)
        return await self._receipt(held) if held.name in self._roadside.held else Receipt()

    async def upload(self, call, envelope):
        held = self._roadside.admit_upload(call.caller.name, envelope.manifest, self._host.now)
        self._reach("upload begun", call.caller.name)
        await call.transfer()
        self._store(held, envelope.body)
        return await self._receipt(held)

    async def decline(self, call, excuse):
        self._roadside.excuse(call.caller.name, excuse)
        self._changes.notify()

    # For other RSUs.

    async def copy(self, call, notice, manifest):
        self._hear(notice)
        held = self._roadside.admit_copy(manifest, self._host.now)
        await self._fetch(held, call.caller.name)
        return self._roadside.sign_for(held.name)

    async def get_manifest(self, call, name):
        return self._roadside.find(name).manifest

    async def get_body(self, call, name):
        body = self._disk.envelopes[self._roadside.find(name).header.round][name].body
        await call.transfer()
        return body

    async def get_seeds(self, call, name):
        return self._roadside.seeds_for(call.caller.name, name)

    # For the reputation service.

    async def follow(self, call):
        sent = set()
        self._followers += 1
        try:
            while True:
                bulletin = self._roadside.bulletin
                report = Report(
                    revision=bulletin.revision if bulletin else 0,
                    has_model=bulletin is not None and self._disk.model == self._published_model(),
                    vehicles=self._listeners,
                    receipts=[receipt for name, receipt in self._receipts.items() if name not in sent],
                    excuses=self._roadside.excuses,
                )
                sent = set(self._receipts)
                call.send(report)
                await self._host.sleep(_HEARTBEAT_S, unless=self._changes.next)
        finally:
            self._followers -= 1
            self._notices.notify()

    async def announce(self, call, notice):
        self._hear(notice)

    async def put_model(self, call, model):
        if model != self._published_model():
            raise Refused("the bytes sent do not match their signed hash")
        await call.transfer()
        self._disk.model = model
        self._changes.notify()

    async def sketch(self, call, request):
        await self._complete(request)
        shares = self._answers.sketches(request, self._roadside.pledge_sketch(request))
        self._sketch_key = request.key
        if self._lies("lie-sketch"):
            shares = mischief.false_sketches(shares)
        return await self._answer("sketched", request, shares)

    async def sum(self, call, request):
        await self._complete(request)
        share = self._answers.sum(self._roadside.pledge_sum(request))
        if self._lies("lie-sum"):
            share = mischief.false_share(share)
        elif self._sketch_key and self._lies("lie-sum-craftily"):
            share = mischief.crafty_share(share, self._sketch_key, self._fleet)
        return await self._answer("summed", request, share.tobytes())

    # The unit.

    def _hear(self, notice):
        before, round_before = self._roadside.bulletin, self._roadside.round_hash
        self._roadside.hear(notice)
        if self._roadside.bulletin is before:
            return
        round_hash = self._roadside.round_hash
        self._disk.envelopes = {round_hash: self._disk.envelopes.get(round_hash, {})}
        if self._disk.model != self._published_model():
            self._disk.model = None
        if round_hash != round_before:
            self._begin_round()
            for envelope in self._disk.envelopes[round_hash].values():
                with suppress(Refused):
                    self._roadside.store(self._roadside.admit(envelope.manifest, self._host.now))
        self._notices.notify()
        self._changes.notify()

    def _begin_round(self):
        bodies = self._disk.envelopes.get(self._roadside.round_hash)
        self._answers = Answers(self._fleet, self._roadside.point, lambda name: io.BytesIO(bodies[name].body))
        self._receipts, self._fetches, self._sketch_key = {}, {}, None

    def _keep(self, ledger):
        self._disk.ledger = ledger.model_dump_json()
        self._host.reach("ledger kept", ledger.number)

    def _store(self, held, body):
        self._disk.envelopes.setdefault(held.header.round, {})[held.name] = Envelope(held.manifest, body)
        self._roadside.store(held)
        self._reach("envelope stored", held.header.vehicle)

    async def _receipt(self, held):
        receipts, notice = self._receipts, self._roadside.bulletin.signed
        signatures = {self._host.name: self._roadside.sign_for(held.name)}

        async def copy(peer):
            signatures[peer] = await self._call(peer, "copy", notice, held.manifest)

        if not await self._ask_peers(copy, until=lambda: len(signatures) >= self._fleet.copies):
            raise Unavailable(f"only {len(signatures)} RSUs took the envelope")
        receipts[held.name] = Receipt(label=held.manifest.label, signatures=signatures)
        self._reach("receipted", held.header.vehicle)
        self._changes.notify()
        return receipts[held.name]

    async def _fetch(self, held, peer):
        fetches = self._fetches
        while held.name in fetches:
            await fetches[held.name].next
        if held.name not in self._roadside.held:
            fetches[held.name] = Changes()
            try:
                self._store(held, await self._call(peer, "get_body", held.name))
            finally:
                fetches.pop(held.name).notify()

    async def _complete(self, request):
        state = self._roadside
        await self._for_each(state.lacking(request), self._find_envelope)
        lacking = [name for name in request.envelopes if name in state.held and state.lacks_seeds(name)]
        await self._for_each(lacking, self._find_seeds)

    async def _find_envelope(self, name):
        async def fetch_from(peer):
            manifest = await self._call(peer, "get_manifest", name)
            await self._fetch(self._roadside.admit(manifest, self._host.now), peer)

        if await self._ask_peers(fetch_from, until=lambda: name in self._roadside.held):
            self._reach("envelope fetched")

    async def _find_seeds(self, name):
        async def take_from(peer):
            self._roadside.add_seeds(name, await self._call(peer, "get_seeds", name))

        if await self._ask_peers(take_from, until=lambda: not self._roadside.lacks_seeds(name)):
            self._reach("seeds repaired")

    async def _for_each(self, names, find):
        for task in [self._host.spawn(_attempt(find, name)) for name in names]:
            await task

    async def _ask_peers(self, ask, until):
        pending = [self._host.spawn(_attempt(ask, peer)) for peer in self._peers]
        while pending and not until():
            await first_of(*pending)
            pending = [task for task in pending if not task.done]
        return until()

    async def _answer(self, step, request, answer):
        number = self._roadside.round.terms.number
        self._world.referee.answered(self._host.name, number, request)
        await self._host.sleep(self._world.dice.random() * _COMPUTE_S)
        self._host.reach(step, number)
        return answer

    def _lies(self, lie):
        if fault := self._world.fault(lie, self._host):
            self._world.referee.lied(self._host.name, self._roadside.round.terms.number)
        return fault is not None

    def _published_model(self):
        return self._roadside.bulletin.publication.model if self._roadside.bulletin else None

    def _reach(self, step, detail=""):
        bulletin = self._roadside.bulletin
        self._host.reach(step, bulletin.round.terms.number if bulletin.round else 0, detail)

    def _call(self, peer, method, *arguments):
        return self._world.network.ask(self._host, peer, method, *arguments)


async def _attempt(work, argument):
    with suppress(*TROUBLE):
        await work(argument)
