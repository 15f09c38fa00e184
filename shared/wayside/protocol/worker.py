"""A vehicle's arithmetic: its update, its envelopes, and its judgement of others. It has no I/O."""

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from wayside.checkpoint import Tensors
from wayside.proto.v1.round_pb2 import KIND_GRADIENT, Finding, SealedReview
from wayside.protocol.envelope import Envelope, NotFinite, envelope_name, open_envelope, seal_update
from wayside.protocol.layout import apply_update, difference, flatten
from wayside.protocol.members import Member
from wayside.protocol.participant import Reviewing, Sharing
from wayside.protocol.reviews import WORST_GAIN, seal_review
from wayside.protocol.rounds import Round
from wayside.protocol.wire import Refused, digest
from wayside.sharing.fixed_point import Reals, decode_mean
from wayside.sharing.sketch import Sketcher
from wayside.task import Turn

if TYPE_CHECKING:
    from wayside.learner import Trainer


_LEAST_LOSS = 1e-12


class Worker:
    def __init__(self, member: Member, trainer: "Trainer") -> None:
        self.member, self.fleet, self.trainer = member, member.fleet, trainer
        self.dither: bytes | None = None
        """Seeds the rounding, for an experiment that must repeat. The pads are always fresh."""
        # A vehicle has one result and one envelope at a time, so their memory is reused.
        self._update = np.empty(sum(self.fleet.sizes), np.float32)
        self._body = np.empty(self._update.size, np.uint32)
        self._baseline: tuple[bytes, dict[str, float]] | None = None

    def update(self, round_: Round, model: Tensors) -> Reals:
        trained = self.trainer.train(model, turn_of(round_))
        return difference(self.fleet.segments, trained, model, self._update)

    def seal(self, duty: Sharing, now: float) -> Envelope:
        return duty.seal(self.member, now, self._body, self.dither)

    def gradient(self, round_: Round, model: Tensors) -> Tensors:
        return self.trainer.gradient(model, turn_of(round_))

    def probe(self, round_: Round, model: Tensors, now: float) -> Envelope | None:
        """This judge's gradient, shared as an update is. None if it has none to give."""
        if not (gradient := self.gradient(round_, model)):
            return None
        vector, newest = flatten(self.fleet.segments, gradient), round_.terms.models[0]
        try:
            return seal_update(
                self.member,
                round_,
                vector,
                newest,
                now,
                kind=KIND_GRADIENT,
                body=self._body,
                dither=self.dither,
            )
        except NotFinite:
            return None

    def examine(self, duty: Reviewing, model: Tensors, envelope: Envelope, now: float) -> Finding | None:
        """Test the global model with another vehicle's update in it. None if it does not open."""
        fleet, round_ = self.fleet, duty.round
        try:
            elements = open_envelope(self.member, round_, envelope, now)
        except Refused:
            return None
        update = decode_mean(elements, fleet.sizes, round_.terms.scales, 1)
        return Finding(
            envelope=envelope_name(envelope.manifest.label),
            sketch=digest(Sketcher(duty.listing.key, fleet.sketch_shapes).sketch(elements).tobytes()),
            gains=self.gains(round_, model, apply_update(fleet.segments, model, update)),
        )

    def gains(self, round_: Round, model: Tensors, candidate: Tensors) -> dict[str, float]:
        if self._baseline is None or self._baseline[0] != round_.hash:
            self._baseline = round_.hash, self.trainer.losses(model, turn_of(round_))
        losses = self.trainer.losses(candidate, turn_of(round_))
        return {
            head: math.log(before / max(losses[head], _LEAST_LOSS)) if losses[head] < math.inf else WORST_GAIN
            for head, before in self._baseline[1].items()
            if 0 < before < math.inf
        }

    def review(self, duty: Reviewing, findings: Iterable[Finding | None]) -> SealedReview:
        return seal_review(self.member, duty.round, [each for each in findings if each is not None])


def turn_of(round_: Round) -> Turn:
    terms = round_.terms
    return Turn(terms.rounds_published, terms.rounds_planned or None, terms.number)
