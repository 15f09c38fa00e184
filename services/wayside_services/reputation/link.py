"""The service's link to one RSU. It keeps the RSU in step with the journal, whatever either has missed."""

import asyncio
import time

from wayside.proto.v1.round_pb2 import Report, SketchRequest
from wayside.proto.v1.rsu_pb2 import Nothing
from wayside.proto.v1.rsu_pb2_grpc import BackhaulStub
from wayside.protocol.coordinator import Question
from wayside.protocol.wire import Refused
from wayside_services.chunks import collect, file_chunks
from wayside_services.reputation.leader import Leader
from wayside_services.runtime import unless, wait_for
from wayside_services.transport import HUNG_S, Dialler, Unavailable, calling, read_within

_RETRY_S = 0.25


class Link:
    def __init__(self, rsu: str, leader: Leader, dialler: Dialler[BackhaulStub]) -> None:
        self._rsu, self._leader, self._dialler = rsu, leader, dialler
        self._coordinator = leader.coordinator
        self._announced = 0
        self._model_sent = b""
        self._last_refusal: str | None = None

    async def run(self) -> None:
        while True:
            try:
                await self._session()
            except* (Refused, Unavailable) as troubles:
                why = str(troubles.exceptions[0])
                if self._rsu in self._coordinator.presence.rsus:
                    self._leader.note("down", self._rsu, why)
                self._coordinator.presence.lose(self._rsu, why)
                self._leader.inputs.notify()
            await asyncio.sleep(_RETRY_S)

    async def _session(self) -> None:
        """An RSU counts as alive only once it has taken the current notice."""
        self._announced = 0
        await self._announce()
        call = self._dialler[self._rsu].Follow(Nothing())
        try:
            with calling():
                first = await read_within(call, HUNG_S)
            self._model_sent = self._coordinator.journal.models[0] if self._is_stocked(first) else b""
            if (
                self._rsu in self._coordinator.presence.lost
                and self._rsu in self._coordinator.presence.last_seen
            ):
                self._leader.note("up", self._rsu, "is back")
            self._hear(first)
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._instruct())
                tasks.create_task(self._supply_models())
                while True:
                    with calling():
                        self._hear(await read_within(call, HUNG_S))
        finally:
            call.cancel()

    def _is_stocked(self, report: Report) -> bool:
        return report.has_model and report.revision == self._coordinator.journal.revision

    def _hear(self, report: Report) -> None:
        self._coordinator.heard(self._rsu, report, time.time())
        if report.receipts and self._coordinator.updates:
            self._leader.mark("upload")
        self._leader.inputs.notify()

    async def _announce(self) -> None:
        if (bulletin := self._coordinator.bulletin).revision != self._announced:
            with calling():
                await self._dialler[self._rsu].Announce(bulletin.signed, timeout=HUNG_S)
            self._announced = bulletin.revision

    async def _instruct(self) -> None:
        while True:
            commit = self._leader.commits.next()
            await self._announce()
            if commit.is_set():
                continue
            if (question := self._coordinator.question(self._rsu)) is None:
                await commit.wait()
                continue
            try:
                await unless(commit, self._ask(question))
            except (Refused, Unavailable) as trouble:
                self._coordinator.failed(self._rsu, question, str(trouble))
                if isinstance(trouble, Refused) and str(trouble) != self._last_refusal:
                    self._last_refusal = str(trouble)
                    self._leader.note("refused", self._rsu, str(trouble))
                self._leader.inputs.notify()
                await wait_for(commit, 4 * _RETRY_S)

    async def _ask(self, question: Question) -> None:
        stub = self._dialler[self._rsu]
        with calling():
            if isinstance(question, SketchRequest):
                shares = []
                async for share in stub.Sketch(question):
                    shares.append(share)
                    if len(shares) > len(question.envelopes):
                        raise Refused("it sent more sketches than there are envelopes")
                self._coordinator.sketched(self._rsu, question, shares, time.time())
            else:
                total = await collect(stub.Sum(question), self._coordinator.fleet.body_bytes)
                self._coordinator.summed(self._rsu, question, total, time.time())
        self._leader.mark("score" if isinstance(question, SketchRequest) else "seal")
        self._last_refusal = None
        self._leader.inputs.notify()

    async def _supply_models(self) -> None:
        while True:
            commit, model = self._leader.commits.next(), self._coordinator.journal.models[0]
            if model == self._model_sent:
                await commit.wait()
                continue
            await self._announce()
            try:
                with self._leader.checkpoints.path(model).open("rb") as file, calling():
                    await self._dialler[self._rsu].PutModel(file_chunks(file))
                self._model_sent = model
            except (Refused, Unavailable):
                if model == self._coordinator.journal.models[0]:
                    raise
