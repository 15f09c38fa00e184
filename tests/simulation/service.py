"""The reputation service, wired as `wayside_services.reputation` wires its leader, links and archive."""

from contextlib import suppress
from dataclasses import dataclass, field

from tests.simulation.kernel import TROUBLE, Changes, first_of
from tests.simulation.mischief import altered
from wayside.checkpoint import Checkpoint
from wayside.proto.v1.round_pb2 import SketchRequest
from wayside.protocol.coordinator import Coordinator
from wayside.protocol.journal import Journal
from wayside.protocol.layout import apply_update
from wayside.protocol.selecting import Selection
from wayside.protocol.steps import Recovery
from wayside.protocol.wire import digest

STEPS = [
    *(
        f"{step} {stage}"
        for step in ("open", "close", "select", "publish")
        for stage in ("decided", "stored", "committed")
    ),
    "retry stored",
    "abort stored",
    "receipt heard",
    "sketch heard",
    "sum heard",
    "checkpoint written",
]
SILENCE_S = 4.0
_TICK_S = 1.0
_RETRY_S = 0.5
_WRITE_S = 0.01


@dataclass
class ServiceDisk:
    journal: str
    """As the store holds it."""
    checkpoints: dict[bytes, Checkpoint] = field(default_factory=dict)

    @classmethod
    def first(cls, fleet, checkpoint):
        model = digest(checkpoint.to_bytes())
        return cls(Journal.first(fleet, model).model_dump_json(), {model: checkpoint})


class Service:
    def __init__(self, host):
        self.host, self.world = host, host.world
        self.coordinator = None
        self.inputs, self.commits = Changes(), Changes()
        host.spawn(self._lead())

    def reach(self, step, detail=""):
        self.host.reach(step, self.coordinator.journal.last_number, detail)

    async def _lead(self):
        host, world = self.host, self.world
        await self._store()
        journal = Journal.model_validate_json(host.disk.journal)
        coordinator = self.coordinator = Coordinator(world.member(host), journal, world.pace, host.now)
        for rsu in world.fleet.points:
            host.spawn(Link(self, rsu).run())
        while True:
            change = self.inputs.next
            action = self._command() or coordinator.step(host.now)
            entry = await self._recover(action) if isinstance(action, Recovery) else action
            if isinstance(action, Selection):
                outcome = action.run(lambda: None)
                await host.sleep(_WRITE_S)
                entry = coordinator.selected(action, outcome, host.now)
            if entry is not None:
                await self._commit(entry)
            if action is None:
                world.referee.check_status(coordinator, host.now)
                await host.sleep(_TICK_S, unless=change)

    def _command(self):
        """The operator's pause and resume."""
        wanted = self.world.fault("hold", self.host) is not None
        if wanted == self.coordinator.journal.paused:
            return None
        return self.coordinator.pause() if wanted else self.coordinator.resume(self.host.now)

    async def _recover(self, recovery):
        outcome = recovery.run(self._write_model)
        await self.host.sleep(5 * _WRITE_S)
        return self.coordinator.concluded(recovery, outcome, self.host.now)

    def _write_model(self, mean):
        checkpoints = self.host.disk.checkpoints
        base = checkpoints[self.coordinator.journal.models[0]]
        updated = Checkpoint(apply_update(self.world.fleet.segments, base.tensors, mean), base.config)
        checkpoints[model := digest(updated.to_bytes())] = updated
        self.reach("checkpoint written")
        return model

    async def _commit(self, entry):
        host, number = self.host, entry.journal.last_number
        host.reach(f"{entry.step} decided", number)
        await self._store()
        host.disk.journal = entry.journal.model_dump_json()
        self.world.stored(entry)
        host.reach(f"{entry.step} stored", number)
        await self._store()  # An outage can also swallow the acknowledgement.
        self.coordinator.commit(entry, host.now)
        self.commits.notify()
        host.reach(f"{entry.step} committed", number)

    async def _store(self):
        await self.host.sleep(_WRITE_S)
        while self.world.fault("store-down", self.host):
            await self.host.sleep(_RETRY_S)


class Link:
    def __init__(self, service, rsu):
        self._service, self._host, self._world = service, service.host, service.world
        self._rsu, self._coordinator = rsu, service.coordinator
        self._announced, self._model_sent = 0, b""

    async def run(self):
        while True:
            self._coordinator.presence.lose(self._rsu, await self._session())
            self._service.inputs.notify()
            await self._host.sleep(_RETRY_S)

    async def _session(self):
        """Returns the first trouble that any of its tasks meets."""
        troubles, tasks = [], []

        async def guarded(work):
            try:
                await work()
            except TROUBLE as trouble:
                troubles.append(str(trouble))
                for task in tasks:
                    task.cancel()

        def spawn(work):
            tasks.append(self._host.spawn(guarded(work)))

        spawn(lambda: self._follow(spawn))
        await tasks[0]
        return troubles[0] if troubles else "killed"

    async def _follow(self, spawn):
        self._announced = 0
        await self._announce()
        call = self._world.network.open(self._host, self._rsu, "follow")
        try:
            report, journal = await call.read(SILENCE_S), self._coordinator.journal
            is_stocked = report.has_model and report.revision == journal.revision
            self._model_sent = journal.models[0] if is_stocked else b""
            spawn(self._instruct)
            spawn(self._supply_models)
            while True:
                self._coordinator.heard(self._rsu, report, self._host.now)
                if report.receipts:
                    self._service.reach("receipt heard", self._rsu)
                self._service.inputs.notify()
                report = await call.read(SILENCE_S)
        finally:
            call.hang_up()

    async def _announce(self):
        if (bulletin := self._coordinator.bulletin).revision != self._announced:
            self._world.referee.announced(bulletin)
            await self._call("announce", bulletin.signed, timeout_s=SILENCE_S)
            self._announced = bulletin.revision

    async def _instruct(self):
        while True:
            commit = self._service.commits.next
            await self._announce()
            self._pry()
            if commit.done:
                continue
            if (question := self._coordinator.question(self._rsu)) is None:
                await commit
                continue
            asking = self._host.spawn(self._ask(question))
            try:
                await first_of(commit, asking)
            finally:
                asking.cancel()

    async def _ask(self, question):
        coordinator, is_sketch = self._coordinator, isinstance(question, SketchRequest)
        try:
            answer = await self._put(question)
            (coordinator.sketched if is_sketch else coordinator.summed)(
                self._rsu, question, answer, self._host.now
            )
        except TROUBLE as trouble:
            coordinator.failed(self._rsu, question, str(trouble))
            self._service.reach("question failed", f"{self._rsu}: {trouble}")
            self._service.inputs.notify()
            await self._host.sleep(2 * _RETRY_S)
        else:
            self._service.reach("sketch heard" if is_sketch else "sum heard", self._rsu)
            self._service.inputs.notify()

    def _pry(self):
        """An honest service never asks two questions of a kind, so it would never test a ledger."""

        async def attempt(question):
            with suppress(*TROUBLE):
                await self._put(altered(question))

        if self._world.fault("pry", self._host) and (round_ := self._coordinator.bulletin.round):
            for question in self._world.referee.answered_by(self._rsu, round_.terms.number):
                self._world.referee.counts["second questions asked"] += 1
                self._host.spawn(attempt(question))

    async def _supply_models(self):
        while True:
            commit, model = self._service.commits.next, self._coordinator.journal.models[0]
            if model == self._model_sent:
                await commit
                continue
            await self._announce()
            try:
                await self._call("put_model", model)
                self._model_sent = model
            except TROUBLE:
                if model == self._coordinator.journal.models[0]:
                    raise

    def _put(self, question):
        return self._call("sketch" if isinstance(question, SketchRequest) else "sum", question)

    def _call(self, method, *arguments, **options):
        return self._world.network.ask(self._host, self._rsu, method, *arguments, **options)
