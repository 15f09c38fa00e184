"""The part that each of a testbed's vehicles plays: honest or bad, fast or slow."""

import time
from collections.abc import Sequence
from dataclasses import replace

from wayside.checkpoint import Tensors
from wayside.learner import Learner
from wayside.protocol.members import Member
from wayside.protocol.worker import Worker
from wayside.task import Task, TaskSetup, Turn, load_task
from wayside_services.testbed.attack_kinds import assign_attacks
from wayside_services.testbed.attacks import spoilt, worker_for


class _SlowLearner(Learner):
    def __init__(self, task: Task, proximal: float, slowness: float) -> None:
        super().__init__(task, proximal)
        self._slowness = slowness

    def train(self, tensors: Tensors, turn: Turn) -> Tensors:
        began = time.monotonic()
        trained = super().train(tensors, turn)
        time.sleep((self._slowness - 1) * (time.monotonic() - began))
        return trained


def slowness_at(place: int, vehicles: int, slowest: float) -> float:
    """Evenly spaced on a logarithmic scale. The first vehicle is the slowest, since the last ones attack."""
    return float(slowest ** (1 - place / max(vehicles - 1, 1)))


def cast_vehicle(
    member: Member, setup: TaskSetup, attacks: Sequence[str], proximal: float, slowness: float
) -> Worker:
    def trainer_of(place: int, kind: str | None) -> Learner:
        task = load_task(member.fleet.task, replace(setup, part=place))
        return _SlowLearner(spoilt(task, kind), proximal, slowness)

    return worker_for(member, setup.part, assign_attacks(attacks, setup.parts), trainer_of)
