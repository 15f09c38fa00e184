"""The vehicle's state machine joined to its trainer, its disk and its radio."""

import asyncio
import copy
import time
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from wayside.checkpoint import Checkpoint
from wayside.proto.v1.round_pb2 import Finding, SealedReview
from wayside.protocol.envelope import Envelope, NotFinite
from wayside.protocol.layout import difference
from wayside.protocol.participant import (
    Delivery,
    Duty,
    Participant,
    Probing,
    Reviewing,
    Sharing,
    Training,
    model_from_shares,
)
from wayside.protocol.rounds import Round
from wayside.protocol.wire import Refused, digest
from wayside.protocol.worker import Worker
from wayside.sharing.fixed_point import Reals
from wayside_services.envelope_file import load_envelope, save_envelope
from wayside_services.folders import MemberFolder
from wayside_services.runtime import Backoff, log, run_service, warn
from wayside_services.transport import Busy, Unavailable
from wayside_services.vehicle.radio import Radio

ModelSource = Literal["download", "shares"]

_BUSY_PATIENCE_S = 120.0
"""An RSU that pushes a vehicle back for this long is left for another."""


@dataclass(frozen=True)
class _Model:
    hash: bytes
    checkpoint: Checkpoint
    last_step: Reals | None = None
    """The momentum, which recovering the next model from shares takes."""


class Vehicle:
    def __init__(self, folder: MemberFolder, worker: Worker, source: ModelSource = "download") -> None:
        self.bytes_delivered = 0
        self._fleet, self._worker, self._source = worker.fleet, worker, source
        self._outbox = folder.state / "envelope"
        self._participant = Participant(worker.member, load_envelope(self._outbox))
        self._radio = Radio(folder, self._participant)
        self._model: _Model | None = None
        self._findings: dict[bytes, Finding | None] = {}
        self._is_new, self._pushed_back = False, Backoff()
        self._download = np.empty(self._fleet.largest_model_bytes, np.uint8).data

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._radio.stay_attached())
            while True:
                change, rsu = self._radio.changes.next(), self._radio.rsu
                if rsu is None or (duty := self._participant.next_duty()) is None:
                    await change.wait()
                    continue
                try:
                    await self._do(duty, rsu)
                except Busy as load:
                    if await self._waits_out(load, rsu):
                        continue
                except (Refused, Unavailable) as trouble:
                    if isinstance(trouble, Refused) and isinstance(duty, Delivery):
                        self._participant.refused(rsu, str(trouble))
                    self._move_on(rsu, trouble)
                self._pushed_back.reset()

    async def model_for(self, round_: Round, rsu: str) -> Checkpoint:
        """All work for a round begins here."""
        return await self._fetch_model(round_.terms.models[0], rsu)

    async def _waits_out(self, load: Busy, rsu: str) -> bool:
        """Being pushed back is no refusal: the duty stays, and is taken up again."""
        if self._pushed_back.age_s > _BUSY_PATIENCE_S:
            self._move_on(rsu, load)
            return False
        if not self._pushed_back.age_s:
            log("pushed back", rsu=rsu, reason=str(load))
        await self._pushed_back.pause()
        return True

    def _move_on(self, rsu: str, trouble: Exception) -> None:
        warn("moving to another RSU", rsu=rsu, reason=str(trouble))
        self._radio.leave(rsu)

    async def _do(self, duty: Duty, rsu: str) -> None:
        if isinstance(duty, Training):
            model = await self.model_for(duty.round, rsu)
            self._radio.return_home()  # The link is idle while it trains.
            log("training", round=duty.round.terms.number)
            update = await asyncio.to_thread(self._worker.update, duty.round, model.tensors)
            self._participant.trained(duty, update)
        elif isinstance(duty, Probing | Reviewing):
            log("judging", round=duty.round.terms.number)
            self._participant.judged(duty.round, await self._judge(duty, rsu))
            self._is_new = True
        elif isinstance(duty, Sharing):
            try:
                self._participant.saved(await asyncio.to_thread(self._seal, duty))
                self._is_new = True
            except NotFinite as error:
                warn("declining", round=duty.round.terms.number, reason=str(error))
                self._participant.declined(duty.round, str(error))
        else:
            is_new, self._is_new = self._is_new, False
            self.bytes_delivered += (size := await self._radio.deliver(rsu, duty.item, is_new=is_new))
            log("delivered", rsu=rsu, bytes=size)
            if self._radio.rsu == rsu:  # One that has sent this vehicle away cannot report the receipt.
                self._participant.delivered()

    async def _judge(self, duty: Probing | Reviewing, rsu: str) -> Envelope | SealedReview | None:
        model = (await self.model_for(duty.round, rsu)).tensors
        if isinstance(duty, Probing):
            return await asyncio.to_thread(self._worker.probe, duty.round, model, time.time())
        # A review that was interrupted goes on where it stopped.
        names = duty.listing.envelopes
        found = self._findings = {name: self._findings[name] for name in names if name in self._findings}
        for name in names:
            if name not in found:
                envelope = await self._radio.download_envelope(rsu, name)
                found[name] = await asyncio.to_thread(
                    self._worker.examine, duty, model, envelope, time.time()
                )
        return self._worker.review(duty, found.values())

    def _seal(self, duty: Sharing) -> Envelope:
        envelope = self._worker.seal(duty, time.time())
        save_envelope(self._outbox, envelope)
        return envelope

    async def _fetch_model(self, wanted: bytes, rsu: str) -> Checkpoint:
        if self._model is None or self._model.hash != wanted:
            previous, self._model = self._model, None  # A download overwrites its memory, even if it fails.
            if self._source == "shares" and previous is not None:
                # In memory of its own, so that the step from it to a downloaded model can be measured.
                previous = replace(previous, checkpoint=copy.deepcopy(previous.checkpoint))
                checkpoint = await self._rebuild(previous, wanted) or await self._download_model(wanted, rsu)
                step = difference(self._fleet.segments, checkpoint.tensors, previous.checkpoint.tensors)
                self._model = _Model(wanted, checkpoint, step)
            else:
                self._model = _Model(wanted, await self._download_model(wanted, rsu))
        return self._model.checkpoint

    async def _download_model(self, wanted: bytes, rsu: str) -> Checkpoint:
        return Checkpoint.from_bytes(await self._radio.download_model(rsu, wanted, self._download))

    async def _rebuild(self, previous: _Model, wanted: bytes) -> Checkpoint | None:
        """From t sum shares, if this vehicle has the model before. The signed hash vouches for the result."""
        assert self._participant.bulletin is not None
        publication = self._participant.bulletin.publication
        if (publication.previous_model, publication.model) != (previous.hash, wanted):
            return None
        if (shares := await self._radio.download_sum_shares(wanted)) is None:
            return None
        tensors = model_from_shares(
            self._fleet, publication, previous.checkpoint.tensors, previous.last_step, shares
        )
        rebuilt = Checkpoint(tensors, previous.checkpoint.config)
        if digest(rebuilt.to_bytes()) != wanted:
            return None
        log("recovered the model from shares", rsus=list(shares))
        return rebuilt


def serve_vehicle(folder: MemberFolder, worker: Worker, source: ModelSource = "download") -> None:
    async def main() -> None:
        await Vehicle(folder, worker, source).run()

    run_service(worker.member.name, folder.state, main)
