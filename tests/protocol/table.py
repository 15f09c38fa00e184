"""A fleet in memory, played by hand: the test is the network, and may be a service that deviates."""

import io

import numpy as np

from tests.support.model import first_model, update_of
from wayside.checkpoint import Checkpoint
from wayside.proto.v1.round_pb2 import Notice, Receipt, Report, SketchRequest, SumRequest, Terms
from wayside.protocol.answers import Answers
from wayside.protocol.coordinator import Coordinator
from wayside.protocol.envelope import envelope_name, seal_update
from wayside.protocol.fleet import Policy
from wayside.protocol.journal import Journal
from wayside.protocol.layout import apply_update
from wayside.protocol.ledger import Ledger
from wayside.protocol.members import enrol_vehicle, found_fleet
from wayside.protocol.pace import Pace
from wayside.protocol.roadside import Roadside, fresh_ledger
from wayside.protocol.rounds import Round
from wayside.protocol.selecting import Selection
from wayside.protocol.wire import digest, sign_message

NOW = 1_800_000_000.0


class Table:
    def __init__(self, vehicles=5, model=None, heads=None, rsus=5, **policy):
        self.now, self.model = NOW, model or first_model()
        addresses = [f"127.0.0.1:{7001 + index}" for index in range(rsus)]
        founding = found_fleet(Policy(**policy), addresses, self.model, heads or {}, "test", {}, NOW)
        self.authority, self.fleet, self.service = founding.authority, founding.fleet, founding.reputation
        names = [f"vehicle-{number}" for number in range(1, vehicles + 1)]
        self.vehicles = {name: enrol_vehicle(self.authority, self.fleet, name, NOW) for name in names}
        self.members = {rsu.name: rsu for rsu in founding.rsus}
        self.ledgers = dict.fromkeys(self.members, Ledger(trusts_from=0))
        self.rsus = {name: self._boot(name) for name in self.members}
        self.bodies = {}
        journal = Journal.first(self.fleet, digest(self.model.to_bytes()))
        self.coordinator = Coordinator(self.service, journal, Pace(), NOW)
        self._forged_revision = 1000

    @property
    def round(self):
        return self.coordinator.bulletin.round

    def restart(self, rsu, *, wiped=False):
        """With the ledger as it was written, and the envelopes fetched again."""
        old = self.rsus[rsu]
        stored = Ledger.model_validate_json(self.ledgers[rsu].model_dump_json())
        self.ledgers[rsu] = fresh_ledger(old.member, self.now) if wiped else stored
        new = self.rsus[rsu] = self._boot(rsu)
        new.hear(old.bulletin.signed)
        for held in old.held.values():
            new.store(new.admit(held.manifest, self.now))
        return new

    def open(self):
        for rsu in self.rsus:
            self.coordinator.heard(rsu, Report(vehicles=self.vehicles), self.now)
        assert self.commit(self.coordinator.step(self.now)).step == "open"

    def step(self):
        action = self.coordinator.step(self.now)
        if isinstance(action, Selection):
            return self.coordinator.selected(action, action.run(lambda: None), self.now)
        return action

    def commit(self, entry):
        self.coordinator.commit(entry, self.now)
        for rsu in self.rsus.values():
            rsu.hear(self.coordinator.bulletin.signed)
        return entry

    def forge(self, **changes):
        """A notice of the open round on other terms, truly signed by the service, and that round."""
        fields = {field.name: value for field, value in self.round.terms.ListFields()}
        signed = sign_message(self.service.key, "round", terms := Terms(**fields | changes))
        self._forged_revision += 1
        notice = Notice(run=self.fleet.run, revision=self._forged_revision, round=signed, uploads_open=True)
        return sign_message(self.service.key, "notice", notice), Round(digest(signed.payload), terms)

    def seal(self, vehicle, update=None, round_=None, **options):
        round_ = round_ or self.round
        update = update_of(vehicle, sum(self.fleet.sizes)) if update is None else update
        return seal_update(
            self.vehicles[vehicle], round_, update, round_.terms.models[0], self.now, **options
        )

    def upload(self, envelope):
        name = envelope_name(envelope.manifest.label)
        self.bodies[name] = bytes(envelope.body)
        for rsu in self.rsus.values():
            rsu.store(rsu.admit_copy(envelope.manifest, self.now))
        signatures = {rsu: self.rsus[rsu].sign_for(name) for rsu in self.rsus}
        report = Report(receipts=[Receipt(label=envelope.manifest.label, signatures=signatures)])
        self.coordinator.heard("rsu-1", report, self.now)
        return name

    def upload_all(self):
        return [self.upload(self.seal(vehicle)) for vehicle in self.vehicles]

    def sum_request(self, names):
        return SumRequest(round=self.round.hash, envelopes=names)

    def sketch_request(self, names, key=bytes(32)):
        return SketchRequest(round=self.round.hash, envelopes=names, key=key)

    def answers(self, rsu):
        return Answers(self.fleet, self.rsus[rsu].point, lambda name: io.BytesIO(self.bodies[name]))

    def run_to_recovery(self):
        """Close, score, select and seal. Returns the recovery, or the entry that aborts the round."""
        answers = {rsu: self.answers(rsu) for rsu in self.rsus}
        for step in ("close", "select"):
            if (entry := self.commit(self.step())).step != step:
                return entry
            for name, rsu in self.rsus.items():
                question = self.coordinator.question(name)
                if step == "close":
                    shares = answers[name].sketches(question, rsu.pledge_sketch(question))
                    self.coordinator.sketched(name, question, shares, self.now)
                else:
                    share = answers[name].sum(rsu.pledge_sum(question))
                    self.coordinator.summed(name, question, share.tobytes(), self.now)
        return self.coordinator.step(self.now)

    def updated(self, mean):
        return Checkpoint(apply_update(self.fleet.segments, self.model.tensors, mean), self.model.config)

    def finish(self):
        """Play the round to its end, and return its record."""

        def write_model(mean):
            self.mean, self.model = mean, self.updated(mean)
            return digest(self.model.to_bytes())

        recovery = self.run_to_recovery()
        if not hasattr(recovery, "run"):
            return recovery.record
        return self.commit(self.coordinator.concluded(recovery, recovery.run(write_model), self.now)).record

    def _boot(self, rsu):
        return Roadside(
            self.members[rsu], self.ledgers[rsu], lambda ledger: self.ledgers.update({rsu: ledger})
        )


def mean_of(updates):
    return np.mean(list(updates), axis=0, dtype=np.float64)
