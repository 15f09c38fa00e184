"""The invariants. The referee sees what no member can, and shares no arithmetic with the protocol."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from wayside.proto.v1.round_pb2 import SketchRequest
from wayside.protocol.envelope import envelope_name
from wayside.protocol.journal import Journal
from wayside.protocol.wire import digest

LIVENESS_S = 90.0
"""From the calm until a round that opened in it is published, at most."""
NOTICE_S = 10.0
"""How long the status may take to admit that too few RSUs are within reach."""


class Violation(AssertionError):
    pass


def require(holds, invariant, detail):
    if not holds:
        raise Violation(f"{invariant}: {detail}")


@dataclass(frozen=True)
class _Shared:
    vehicle: str
    round: int
    update: np.ndarray | None
    """What it must add to the sum; None if it must not be summed."""


class Referee:
    def __init__(self, world, disk):
        self.records, self.waits, self.counts = {}, {}, Counter()
        self._world, self._disk = world, disk
        self._journal = Journal.model_validate_json(disk.journal)
        self._models = {0: self._journal.models[0]}
        """Every published model, by round."""
        self._rounds, self._answers, self._results, self._envelopes = {}, {}, {}, {}
        self._liars, self._cheats = {}, set()

    # Vehicles.

    def trained(self, update, model):
        self._results[digest(update.data.cast("B"))] = model

    def shared(self, envelope, sharing, is_sound):
        model = self._results.pop(digest(sharing.update.data.cast("B")), None)
        require(model is not None, "shared once", "a training result was sealed a second time")
        self._note(envelope, sharing, model, is_sound)

    def shared_again(self, envelope, sharing):
        """A bad vehicle's second envelope, which its state machine never asked for."""
        shared = self._note(envelope, sharing, sharing.model, is_sound=True)
        self._cheats.add((shared.vehicle, shared.round))

    def _note(self, envelope, sharing, model, is_sound):
        terms, label = sharing.round.terms, envelope.manifest.label
        vehicle = self._world.owner_of(label.certificate)
        earlier = [model for number, model in self._models.items() if number < terms.number]
        update = sharing.update.astype(np.float64) / np.sqrt(len(earlier) - earlier.index(model))
        update *= min(1, terms.bounds[0] / np.sqrt(np.square(update).sum()))
        if not is_sound or np.abs(sharing.update).max() > 1:  # An honest one's values are near 0.01.
            self._cheats.add((vehicle, terms.number))
        shared = _Shared(vehicle, terms.number, update if is_sound else None)
        self._envelopes[envelope_name(label)] = shared
        return shared

    # RSUs.

    def answered(self, rsu, number, question):
        kind = "key" if isinstance(question, SketchRequest) else "set"
        for subject in (number, *question.envelopes):
            earlier = self._answers.setdefault((rsu, kind, subject), question)
            require(earlier == question, f"one {kind}", f"{rsu} answered a second in round {number}")

    def answered_by(self, rsu, number):
        return [self._answers[rsu, k, number] for k in ("key", "set") if (rsu, k, number) in self._answers]

    def lied(self, rsu, number):
        self._liars.setdefault(number, set()).add(rsu)

    # The reputation service.

    def announced(self, bulletin):
        published = bulletin.publication
        stored = self._models.get(published.round)
        require(stored == published.model, "durable", f"round {published.round} was announced unstored")
        if bulletin.round is not None:
            number = bulletin.round.terms.number
            is_stored = self._rounds.get(number) == bulletin.round.hash
            require(is_stored, "durable", f"round {number} was announced on terms that are not stored")

    def stored(self, entry):
        before, after, record = self._journal, entry.journal, entry.record
        self._journal = after
        if entry.step == "open":
            number = after.round.terms.number
            require(number not in self._rounds, "fresh number", f"round {number} was opened twice")
            require(before.round is None, "durable", f"round {number} replaced one that had not ended")
            self._rounds[number] = after.round.hash
        if record is not None:
            require(record.number not in self.records, "published once", f"round {record.number} ended twice")
            self.records[record.number] = record
            self._check_blame(record, before, after)
            if record.state == "published":
                self._check_mean(record, before.round)
                self._models[record.number] = record.model
            self._count(record)
        else:
            require(after.standings == before.standings, "durable", "reputations changed outside a round")
        newest_first = list(self._models.values())[::-1]
        is_whole = after.rounds_published == len(newest_first) - 1 and after.models == newest_first[:4]
        require(is_whole, "durable", "the journal does not hold the published models")

    def check_status(self, coordinator, now):
        state, reason = coordinator.state(now)
        threshold = self._world.fleet.policy.threshold
        if state == "waiting":
            require(reason, "true status", "it waits and gives no reason")
            if reason not in self.waits:
                self.waits[reason] = None
                self._world.log("reputation", f"waiting: {reason}")
        elif state == "running":
            believed = len(coordinator.presence.rsus) >= threshold
            is_true = believed and self._world.seconds_below_threshold() <= NOTICE_S
            require(is_true, "true status", f"with fewer than {threshold} RSUs it says: {reason}")

    def _check_mean(self, record, round_):
        chosen = [self._envelopes[round_.listed[vehicle].envelope] for vehicle in record.selected]
        claimed = [(vehicle, record.number) for vehicle in record.selected]
        policy, where = self._world.fleet.policy, f"round {record.number}"
        require([(s.vehicle, s.round) for s in chosen] == claimed, "exact mean", f"{where} mixes envelopes")
        require(len(chosen) >= policy.smallest_cohort, "exact mean", f"{where} has too small a cohort")
        require(record.verified or policy.publish_unverified, "exact mean", f"{where} is unverified")
        if record.number in self._liars and not record.verified:
            return
        require(all(s.update is not None for s in chosen), "exact mean", f"{where} holds an unsound update")
        previous, model = list(self._models.values())[-1], record.model
        require(model in self._disk.checkpoints, "durable", f"{where} has no checkpoint")
        old, new = (self._disk.checkpoints[name].tensors["weights"] for name in (previous, model))
        error = np.abs(old + sum(s.update for s in chosen) / len(chosen) - new).max()
        # One step of the fixed point, and the rounding of 32-bit weights.
        tolerance = 1 / round_.terms.scales[0] + 2**-22 * max(np.abs(new).max(), np.abs(old).max())
        require(error <= tolerance, "exact mean", f"{where} is off by {error:.2g}")

    def _check_blame(self, record, before, after):
        for rsu in record.wrong_rsus:
            require(rsu in self._liars.get(record.number, ()), "honest RSU", f"{rsu} was named")
        for vehicle, standing in after.standings.items():
            earlier = before.standings[vehicle].reputation if vehicle in before.standings else 0.5
            if standing.reputation < earlier:
                self.counts["reputations lowered"] += 1
                where = f"round {record.number} lowered {vehicle}"
                require(record.verified, "unverified", where)
                require((vehicle, record.number) in self._cheats, "honest vehicle", where)

    def _count(self, record):
        self.counts[f"rounds {record.state}"] += 1
        self.counts["liars named"] += len(record.wrong_rsus)
        self.counts["updates rejected"] += len(record.rejected)
        if record.state == "published":
            self.counts["rounds published unverified"] += not record.verified
            self.counts["stale updates summed"] += sum(
                record.scores[v].model_age > 0 for v in record.selected
            )
