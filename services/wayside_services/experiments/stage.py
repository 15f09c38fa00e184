"""A fleet's real state machines in one process, joined by calls and a simulated clock."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from wayside.checkpoint import Checkpoint
from wayside.proto.v1.round_pb2 import Excuse, Receipt, Report, SealedReview, SketchRequest
from wayside.protocol.answers import Answers
from wayside.protocol.coordinator import Coordinator, Entry
from wayside.protocol.envelope import Envelope, NotFinite
from wayside.protocol.journal import Journal, RoundRecord
from wayside.protocol.layout import difference
from wayside.protocol.ledger import Ledger
from wayside.protocol.members import Founding
from wayside.protocol.momentum import next_model
from wayside.protocol.pace import Pace
from wayside.protocol.participant import Duty, Participant, Probing, Reviewing, Sharing, Training
from wayside.protocol.roadside import Roadside
from wayside.protocol.selecting import Selection
from wayside.protocol.steps import Recovery
from wayside.protocol.wire import digest
from wayside.protocol.worker import Worker
from wayside.sharing.fixed_point import Reals


@dataclass
class Actor:
    worker: Worker
    training_s: float = 1.0
    """On the simulated clock. Nothing else takes any time."""
    declines: bool = False

    def __post_init__(self) -> None:
        self.participant = Participant(self.worker.member, None)
        self.busy_until = 0.0


class Stage:
    def __init__(
        self,
        founding: Founding,
        actors: Sequence[Actor],
        model: Checkpoint,
        pace: Pace,
        seed: int,
        now: float,
    ) -> None:
        """`seed` fixes the rounding and the sketch keys, so that a play repeats. The pads stay random."""
        self.fleet, self.model, self.now = founding.fleet, model, now
        self.actors = {actor.worker.member.name: actor for actor in actors}
        self.rsus = {
            rsu.name: Roadside(rsu, Ledger(trusts_from=0), keep=lambda ledger: None) for rsu in founding.rsus
        }
        self.bodies: dict[bytes, bytes] = {}
        self._seed, self._answers = seed, dict[str, Answers]()
        self._last_step: Reals | None = None
        journal = Journal.first(self.fleet, digest(model.to_bytes()))
        self.coordinator = Coordinator(founding.reputation, journal, pace, now, lambda: self._draw("key"))

    def play(self) -> Iterator[RoundRecord]:
        """Each round as it ends, until the pace's rounds are published."""
        while not self.coordinator.is_finished:
            self._report(Report())
            if (entry := self._lead()) is not None:
                self._commit(entry)
                if entry.record is not None:
                    yield entry.record
            elif not (self._answer() or self._act()):
                self._wait()

    def _lead(self) -> Entry | None:
        action = self.coordinator.step(self.now)
        if isinstance(action, Selection):
            return self.coordinator.selected(action, action.run(lambda: self._last_step), self.now)
        if isinstance(action, Recovery):
            return self.coordinator.concluded(action, action.run(self._write_model), self.now)
        return action

    def _write_model(self, mean: Reals) -> bytes:
        tensors = next_model(self.fleet, self.model.tensors, mean, self._last_step)
        self._last_step = difference(self.fleet.segments, tensors, self.model.tensors)
        self.model = Checkpoint(tensors, self.model.config)
        return digest(self.model.to_bytes())

    def _commit(self, entry: Entry) -> None:
        self.coordinator.commit(entry, self.now)
        for rsu in self.rsus.values():
            rsu.hear(self.coordinator.bulletin.signed)
        for actor in self.actors.values():
            actor.participant.hear(self.coordinator.bulletin.signed)
        if entry.step == "open":
            self.bodies.clear()
            self._answers = {
                name: Answers(self.fleet, rsu.point, lambda envelope: io.BytesIO(self.bodies[envelope]))
                for name, rsu in self.rsus.items()
            }

    def _answer(self) -> bool:
        questions = {name: question for name in self.rsus if (question := self.coordinator.question(name))}
        for name, question in questions.items():
            rsu, answers = self.rsus[name], self._answers[name]
            if isinstance(question, SketchRequest):
                shares = answers.sketches(question, rsu.pledge_sketch(question))
                self.coordinator.sketched(name, question, shares, self.now)
            else:
                self.coordinator.summed(
                    name, question, answers.sum(rsu.pledge_sum(question)).tobytes(), self.now
                )
        return bool(questions)

    def _act(self) -> bool:
        """Every vehicle does all that it can at this moment."""
        acted = False
        for name, actor in self.actors.items():
            while actor.busy_until <= self.now and (duty := actor.participant.next_duty()):
                actor.worker.dither, acted = self._draw(name), True
                self._do(actor, duty)
        return acted

    def _do(self, actor: Actor, duty: Duty) -> None:
        worker, participant, model = actor.worker, actor.participant, self.model.tensors
        if isinstance(duty, Training) and actor.declines:
            participant.declined(duty.round, "it sits this run out")
        elif isinstance(duty, Training):
            participant.trained(duty, worker.update(duty.round, model))
            actor.busy_until = self.now + actor.training_s
        elif isinstance(duty, Probing):
            participant.judged(duty.round, worker.probe(duty.round, model, self.now))
        elif isinstance(duty, Reviewing):
            held = next(iter(self.rsus.values())).held
            envelopes = [Envelope(held[name].manifest, self.bodies[name]) for name in duty.listing.envelopes]
            findings = [worker.examine(duty, model, envelope, self.now) for envelope in envelopes]
            participant.judged(duty.round, worker.review(duty, findings))
        elif isinstance(duty, Sharing):
            try:
                participant.saved(worker.seal(duty, self.now))
            except NotFinite as error:
                participant.declined(duty.round, str(error))
        else:
            self._deliver(worker.member.name, duty.item)
            participant.delivered()

    def _deliver(self, vehicle: str, item: Envelope | Excuse | SealedReview) -> None:
        if isinstance(item, Excuse):
            self._report(Report(excuses={vehicle: item}))
        elif isinstance(item, SealedReview):
            self._report(Report(reviews={vehicle: item}))
        else:
            for rsu in self.rsus.values():
                rsu.store(held := rsu.admit_upload(vehicle, item.manifest, self.now))
            self.bodies[held.name] = bytes(item.body)
            signatures = {name: rsu.sign_for(held.name) for name, rsu in self.rsus.items()}
            self._report(Report(receipts=[Receipt(label=item.manifest.label, signatures=signatures)]))

    def _report(self, first: Report) -> None:
        first.vehicles.extend(self.actors)
        for index, rsu in enumerate(self.rsus):
            self.coordinator.heard(rsu, Report() if index else first, self.now)

    def _wait(self) -> None:
        round_ = self.coordinator.journal.round
        moments = [*(actor.busy_until for actor in self.actors.values()), round_.deadline if round_ else 0]
        self.now = min((moment for moment in moments if moment > self.now), default=self.now + 1)

    def _draw(self, purpose: str) -> bytes:
        return digest(f"{self._seed} {self.coordinator.journal.last_number} {purpose}".encode())
