"""Bad vehicles for the testbed. Each changes one thing that an honest worker does."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from wayside.checkpoint import Tensors
from wayside.learner import Trainer
from wayside.proto.v1.round_pb2 import KIND_UPDATE, Finding, Header
from wayside.protocol.envelope import Envelope, seal_elements
from wayside.protocol.layout import difference
from wayside.protocol.members import Member
from wayside.protocol.participant import Reviewing, Sharing
from wayside.protocol.reviews import WORST_GAIN
from wayside.protocol.rounds import Round
from wayside.protocol.worker import Worker, turn_of
from wayside.sharing.field import P, segment_slices
from wayside.sharing.fixed_point import Reals, norms
from wayside.task import Task
from wayside_services.testbed.attack_kinds import DATA_KINDS

_SCALE = 10
_GOOD_ROUNDS, _BAD_ROUNDS = 3, 2
_DISGUISE = 0.3
"""The noise that a free rider adds, as a share of the step that it replays."""
_DEVIATIONS = 1.0

TrainerOf = Callable[[int, str | None], Trainer]
"""The trainer of the vehicle at a place, with the attack that spoils its data, if any."""


class _Attacker(Worker):
    def _random(self, round_: Round) -> np.random.Generator:
        return np.random.default_rng([round_.terms.number, *self.member.name.encode()])

    def _noise_like(self, update: Reals, round_: Round) -> Reals:
        noise = self._random(round_).standard_normal(update.size, np.float32)
        sizes = self.fleet.sizes
        for part, size, norm in zip(segment_slices(sizes), sizes, norms(update, sizes), strict=True):
            noise[part] *= norm / size**0.5
        return noise


class _SignFlip(_Attacker):
    def update(self, round_: Round, model: Tensors) -> Reals:
        return -super().update(round_, model)


class _Scale(_Attacker):
    def update(self, round_: Round, model: Tensors) -> Reals:
        return _SCALE * super().update(round_, model)


class _Noise(_Attacker):
    """Of its honest update's size, so that no norm check shows it."""

    def update(self, round_: Round, model: Tensors) -> Reals:
        return self._noise_like(super().update(round_, model), round_)


class _FreeRider(_Attacker):
    """Never trains: it replays the last global step."""

    _previous: Tensors | None = None

    def update(self, round_: Round, model: Tensors) -> Reals:
        step = difference(self.fleet.segments, model, self._previous or model)
        self._previous = {name: tensor.copy() for name, tensor in model.items()}
        return step + _DISGUISE * self._noise_like(step, round_)


class _OnOff(_Attacker):
    """Earns trust, spends it on flipped updates, and earns it again."""

    def update(self, round_: Round, model: Tensors) -> Reals:
        update = super().update(round_, model)
        return -update if is_bad("on-off", round_.terms.number) else update


class _LyingScorer(_Attacker):
    """Trains honestly to become a judge, then inverts every score and frames the first vehicle."""

    def gradient(self, round_: Round, model: Tensors) -> Tensors:
        return {name: -slope for name, slope in super().gradient(round_, model).items()}

    def examine(self, duty: Reviewing, model: Tensors, envelope: Envelope, now: float) -> Finding | None:
        if (finding := super().examine(duty, model, envelope, now)) is not None:
            is_victim = finding.envelope == duty.listing.envelopes[0]
            finding.gains.update(
                {head: WORST_GAIN if is_victim else -gain for head, gain in finding.gains.items()}
            )
        return finding


class _FieldGarbage(_Attacker):
    def update(self, round_: Round, model: Tensors) -> Reals:
        return difference(self.fleet.segments, model, model)

    def seal(self, duty: Sharing, now: float) -> Envelope:
        garbage = self._random(duty.round).integers(P, size=duty.update.size, dtype=np.uint32)
        header = Header(kind=KIND_UPDATE, made_at=now, model=duty.model)
        return seal_elements(self.member, duty.round, garbage, header)


class _LittleIsEnough(_Attacker):
    """Baruch et al., 2019: the colluders' honest mean, with every value shifted by its spread.

    Each colluder trains on every colluder's data, so they need no link between them.
    """

    def __init__(self, member: Member, trainer: Trainer, colluders: Sequence[Trainer]) -> None:
        super().__init__(member, trainer)
        self._colluders = colluders

    def update(self, round_: Round, model: Tensors) -> Reals:
        segments, turn = self.fleet.segments, turn_of(round_)
        honest = [difference(segments, trainer.train(model, turn), model) for trainer in self._colluders]
        return np.asarray(np.mean(honest, 0) - _DEVIATIONS * np.std(honest, 0), np.float32)


_WORKERS: dict[str | None, type[Worker]] = {
    "sign-flip": _SignFlip,
    "scale": _Scale,
    "noise": _Noise,
    "free-rider": _FreeRider,
    "on-off": _OnOff,
    "lying-scorer": _LyingScorer,
    "field-garbage": _FieldGarbage,
}


def worker_for(member: Member, place: int, attacks: Mapping[int, str], trainer_of: TrainerOf) -> Worker:
    """An honest one, unless `attacks` names this place."""
    kind = attacks.get(place)
    trainer = trainer_of(place, kind if kind in DATA_KINDS else None)
    if kind == "little-is-enough":
        colluders = [trainer_of(other, None) for other in attacks if attacks[other] == kind]
        return _LittleIsEnough(member, trainer, colluders)
    return _WORKERS.get(kind, Worker)(member, trainer)


def spoilt(task: Task, kind: str | None) -> Task:
    if kind in DATA_KINDS:
        from wayside_services.testbed.attacks_on_data import spoil_frames

        spoil_frames(task, kind)
    return task


def is_bad(kind: str, round_number: int) -> bool:
    """Whether this attacker's update in that round is a bad one."""
    if kind == "on-off":
        return (round_number - 1) % (_GOOD_ROUNDS + _BAD_ROUNDS) >= _GOOD_ROUNDS
    return kind != "lying-scorer"
