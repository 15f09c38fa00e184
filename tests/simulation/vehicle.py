"""A vehicle, wired as `wayside_services.vehicle` wires its service and radio."""

import functools
import itertools
from dataclasses import dataclass

import numpy as np

from tests.simulation import mischief
from tests.simulation.kernel import TROUBLE, Changes
from tests.support.model import update_of
from wayside.proto.v1.round_pb2 import KIND_GRADIENT, Excuse
from wayside.protocol.envelope import Envelope, NotFinite, check_receipt, seal_update
from wayside.protocol.participant import Delivery, Participant, Probing, Sharing, Training
from wayside.protocol.wire import Refused

STEPS = ["trained", "sealed", "saved", "delivered"]
_FIRST_NOTICE_S = 1.0
_BETWEEN_TRIES_S = 0.4
_TRAINING_S = (0.2, 2.0)

_update_of = functools.cache(update_of)


@dataclass
class VehicleDisk:
    envelope: Envelope | None = None


class Vehicle:
    def __init__(self, host):
        self._host, self._world = host, host.world
        self._member = host.world.member(host)
        self._participant = Participant(self._member, host.disk.envelope)
        self._rsu = self._listening = self._model = self._twin = None
        self._changes = Changes()
        host.spawn(self._stay_attached())
        host.spawn(self._work())

    async def _stay_attached(self):
        rsus, home = list(self._world.fleet.points), int(self._host.name.rpartition("-")[2]) - 1
        for turn in itertools.count(home):
            self._listening = self._host.spawn(self._listen(rsus[turn % len(rsus)]))
            await self._listening
            self._rsu = None
            await self._host.sleep(_BETWEEN_TRIES_S)

    async def _listen(self, rsu):
        call = self._world.network.open(self._host, rsu, "watch")
        try:
            self._participant.hear(await call.read(_FIRST_NOTICE_S))
            self._participant.attached()
            self._rsu = rsu
            self._reach("attached", rsu)
            while True:
                self._changes.notify()
                self._participant.hear(await call.read())
        except TROUBLE:
            pass
        finally:
            call.hang_up()

    async def _work(self):
        while True:
            rsu = self._rsu
            if rsu is None or (duty := self._participant.next_duty()) is None:
                await self._changes.next
                continue
            try:
                if isinstance(duty, Training):
                    await self._train(duty, rsu)
                elif isinstance(duty, Probing):
                    self._probe(duty.round)
                elif isinstance(duty, Sharing):
                    await self._share(duty)
                else:
                    await self._deliver(duty.item, rsu)
            except TROUBLE as trouble:
                self._reach("turned away", f"{rsu}: {trouble}")
                if isinstance(trouble, Refused) and isinstance(duty, Delivery):
                    self._participant.refused(rsu, str(trouble))
                if self._rsu == rsu:
                    self._rsu = None
                    self._listening.cancel()

    async def _train(self, duty, rsu):
        if self._model != (wanted := duty.round.terms.models[0]):
            await self._call(rsu, "download_model", wanted)
            self._model = wanted
        slow = self._habit("slow")
        await self._host.sleep(slow.amount if slow else self._world.dice.uniform(*_TRAINING_S))
        while self._habit("mute"):
            await self._host.sleep(1)
        # No two results are alike, so a mean that holds the wrong one shows.
        own = np.roll(_update_of(self._host.name), next(self._world.serial_numbers))
        update = _update_of("the fleet") + own / 4  # Close enough that chance casts doubt on nobody.
        if self._habit("nan"):
            update[0] = np.nan
        if self._habit("large"):
            update *= 1_000
        self._world.referee.trained(update, wanted)
        self._participant.trained(duty, update)
        self._reach("trained")

    def _probe(self, round_):
        gradient, model = -_update_of("the fleet"), round_.terms.models[0]
        envelope = seal_update(self._member, round_, gradient, model, self._host.now, kind=KIND_GRADIENT)
        self._participant.judged(round_, envelope)

    async def _share(self, duty):
        await self._host.sleep(0.02)
        try:
            envelope = self._seal(duty)
        except NotFinite as error:
            self._participant.declined(duty.round, str(error))
            return
        self._reach("sealed")
        self._host.disk.envelope = envelope
        self._reach("saved")
        self._participant.saved(envelope)

    def _seal(self, duty):
        referee, now = self._world.referee, self._host.now
        fault = next(filter(None, map(self._habit, mischief.SEALS)), None)
        envelope = duty.seal(self._member, now)
        if fault is not None:
            envelope = mischief.SEALS[fault.do](self._member, duty, now, fault.others)
        referee.shared(envelope, duty, is_sound=fault is None or fault.do not in mischief.UNSOUND)
        self._twin = None
        if self._habit("two-envelopes"):
            self._twin = duty.seal(self._member, now)
            referee.shared_again(self._twin, duty)
        return envelope

    async def _deliver(self, item, rsu):
        if isinstance(item, Excuse):
            await self._call(rsu, "decline", item)
        else:
            if (twin := self._twin) is not None:
                self._twin = None
                await self._upload(twin, rsu)
            await self._upload(item, rsu)
        self._reach("delivered", rsu)
        if self._rsu == rsu:
            self._participant.delivered()

    async def _upload(self, envelope, rsu):
        if not (receipt := await self._call(rsu, "offer", envelope.manifest)).signatures:
            receipt = await self._call(rsu, "upload", envelope)
        check_receipt(self._world.fleet, receipt)

    def _habit(self, habit):
        return self._world.fault(habit, self._host)

    def _reach(self, step, detail=""):
        round_ = self._participant.bulletin.round
        self._host.reach(step, round_.terms.number if round_ else 0, detail)

    def _call(self, rsu, method, *arguments):
        return self._world.network.ask(self._host, rsu, method, *arguments)
