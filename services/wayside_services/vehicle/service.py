"""The vehicle's state machine joined to its trainer, its disk and its radio."""

import asyncio
import time
from dataclasses import dataclass
from typing import Literal

import numpy as np

from wayside.checkpoint import Checkpoint
from wayside.learner import Trainer
from wayside.protocol.envelope import Envelope, NotFinite
from wayside.protocol.layout import difference
from wayside.protocol.members import Member
from wayside.protocol.participant import Delivery, Participant, Sharing, Training, model_from_shares
from wayside.protocol.wire import Refused, digest
from wayside.sharing.fixed_point import Reals
from wayside.task import Turn
from wayside_services.envelope_file import load_envelope, save_envelope
from wayside_services.folders import MemberFolder
from wayside_services.runtime import log, run_service, warn
from wayside_services.transport import Unavailable
from wayside_services.vehicle.radio import Radio

ModelSource = Literal["download", "shares"]


@dataclass(frozen=True)
class _Model:
    hash: bytes
    checkpoint: Checkpoint


class Vehicle:
    def __init__(
        self, folder: MemberFolder, member: Member, trainer: Trainer, source: ModelSource = "download"
    ) -> None:
        self._member, self._trainer, self._source = member, trainer, source
        self._outbox = folder.state / "envelope"
        self._participant = Participant(member, load_envelope(self._outbox))
        self._radio = Radio(folder, self._participant)
        self._model: _Model | None = None
        self._is_new = False
        # A vehicle has one model, one result and one envelope at a time, so their memory is reused.
        self._download = np.empty(member.fleet.largest_model_bytes, np.uint8).data
        self._update = np.empty(sum(member.fleet.sizes), np.float32)
        self._body = np.empty(self._update.size, np.uint32)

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
                except (Refused, Unavailable) as trouble:
                    warn("moving to another RSU", rsu=rsu, reason=str(trouble))
                    if isinstance(trouble, Refused) and isinstance(duty, Delivery):
                        self._participant.refused(rsu, str(trouble))
                    self._radio.leave(rsu)

    async def _do(self, duty: Training | Sharing | Delivery, rsu: str) -> None:
        if isinstance(duty, Training):
            terms = duty.round.terms
            model = await self._fetch_model(terms.models[0], rsu)
            self._radio.return_home()  # The link is idle while it trains.
            log("training", round=terms.number)
            turn = Turn(terms.rounds_published, terms.rounds_planned or None, terms.number)
            self._participant.trained(duty, await asyncio.to_thread(self._train, model, turn))
        elif isinstance(duty, Sharing):
            try:
                self._participant.saved(await asyncio.to_thread(self._seal, duty))
                self._is_new = True
            except NotFinite as error:
                warn("declining", round=duty.round.terms.number, reason=str(error))
                self._participant.declined(duty.round, str(error))
        else:
            is_new, self._is_new = self._is_new, False
            log("delivered", rsu=rsu, bytes=await self._radio.deliver(rsu, duty.item, is_new=is_new))
            if self._radio.rsu == rsu:  # One that has sent this vehicle away cannot report the receipt.
                self._participant.delivered()

    def _train(self, model: Checkpoint, turn: Turn) -> Reals:
        trained = self._trainer.train(model.tensors, turn)
        return difference(self._member.fleet.segments, trained, model.tensors, self._update)

    def _seal(self, duty: Sharing) -> Envelope:
        envelope = duty.seal(self._member, time.time(), self._body)
        save_envelope(self._outbox, envelope)
        return envelope

    async def _fetch_model(self, wanted: bytes, rsu: str) -> Checkpoint:
        if self._model is None or self._model.hash != wanted:
            checkpoint = await self._rebuild(wanted) if self._source == "shares" else None
            if checkpoint is None:
                self._model = None  # Its memory is overwritten, even if the download fails.
                checkpoint = Checkpoint.from_bytes(
                    await self._radio.download_model(rsu, wanted, self._download)
                )
            self._model = _Model(wanted, checkpoint)
        return self._model.checkpoint

    async def _rebuild(self, wanted: bytes) -> Checkpoint | None:
        """From t sum shares, if this vehicle has the model before. The signed hash vouches for the result."""
        assert self._participant.bulletin is not None
        publication, previous = self._participant.bulletin.publication, self._model
        if previous is None or (publication.previous_model, publication.model) != (previous.hash, wanted):
            return None
        if (shares := await self._radio.download_sum_shares(wanted)) is None:
            return None
        tensors = model_from_shares(self._member.fleet, publication, previous.checkpoint.tensors, shares)
        rebuilt = Checkpoint(tensors, previous.checkpoint.config)
        if digest(rebuilt.to_bytes()) != wanted:
            return None
        log("recovered the model from shares", rsus=list(shares))
        return rebuilt


def serve_vehicle(
    folder: MemberFolder, member: Member, trainer: Trainer, source: ModelSource = "download"
) -> None:
    async def main() -> None:
        await Vehicle(folder, member, trainer, source).run()

    run_service(member.name, folder.state, main)
