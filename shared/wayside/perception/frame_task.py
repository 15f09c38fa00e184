"""What the built-in tasks share: a round of training on labelled frames, and a judge's sample of them."""

import math
import re
from abc import abstractmethod
from collections import deque
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import cycle, islice

import numpy as np
from torch import Tensor, nn

from wayside.errors import InputError
from wayside.perception.data.frame import Frame
from wayside.perception.scenes import CONDITIONS
from wayside.perception.training.augment import View, make_batch
from wayside.perception.training.schedule import rate_at
from wayside.perception.training.trainer import Step, Trainer, shuffled_batches
from wayside.task import Task, TaskSetup, Turn

GENERATED_TRAIN_SCENES = 96
_BATCH_SIZE = 4
_STEPS_ON_OWN_DATA = 100
"""Updates weigh the same and are compared by size, so a vehicle with more frames must not train longer."""
_JUDGING_FRAMES = 32
_WARM_UP_STEPS = 10
_ENDLESS_FULL_RATE_ROUNDS = 5


class FrameTask(Task):
    """Options: `batch_size` (4), and `steps` in a round (one pass over an equal share of data, else 100)."""

    view: View

    def __init__(self, setup: TaskSetup, name: str, own_options: Sequence[str]) -> None:
        super().__init__(setup)
        known = (*own_options, "batch_size", "steps")
        if unknown := sorted(set(setup.options) - set(known)):
            raise InputError(f"the {name} task has no option {unknown[0]!r}; it has {', '.join(known)}")
        self._batch_size = _count(setup.options, "batch_size") or _BATCH_SIZE
        self._steps = _count(setup.options, "steps")

    @cached_property
    @abstractmethod
    def train_frames(self) -> Sequence[Frame]: ...

    @abstractmethod
    def trainer(self, model: nn.Module) -> Trainer:
        """A new one each time: an optimiser's memory is of a model that the fleet's mean has replaced."""

    @property
    def generated_conditions(self) -> Sequence[str]:
        return CONDITIONS if self.setup.split == "iid" else [CONDITIONS[self.setup.part % len(CONDITIONS)]]

    @property
    def steps(self) -> int:
        if self.setup.data is not None and self.setup.parts == 1:
            return self._steps or _STEPS_ON_OWN_DATA
        return self._steps or math.ceil(len(self.train_frames) / self._batch_size)

    def train(self, model: nn.Module, turn: Turn) -> None:
        seed, count = self._seed(turn), self.steps
        batches = islice(cycle(shuffled_batches(len(self.train_frames), self._batch_size, seed)), count)
        steps = (
            Step(batch, self.view, _rate(turn, number, count), (*seed, number))
            for number, batch in enumerate(batches)
        )
        deque(self.trainer(model).run(steps), maxlen=0)

    def losses(self, model: nn.Module, turn: Turn) -> dict[str, Tensor]:
        trainer, random = self.trainer(model), np.random.default_rng(self._seed(turn))
        frames = random.permutation(len(self.train_frames))[-_JUDGING_FRAMES:].tolist()
        return trainer.measure(make_batch(trainer.cache, frames, self.view, random))

    def _seed(self, turn: Turn) -> tuple[int, ...]:
        return self.setup.seed % 2**32, self.setup.part, turn.rounds_published, turn.number


def _count(options: Mapping[str, str], name: str) -> int | None:
    if name not in options:
        return None
    if not re.fullmatch(r"[1-9][0-9]{0,5}", options[name].strip()):
        raise InputError(f"the option {name} is a whole number from 1 to 999999, not {options[name]!r}")
    return int(options[name])


def _rate(turn: Turn, step: int, steps: int) -> float:
    rounds = turn.rounds_published + step / steps
    steps_done = turn.rounds_published * steps + step
    if turn.rounds_planned is None:
        # With no end to aim for, the rate falls ever more slowly and never reaches zero.
        slowing = math.sqrt(_ENDLESS_FULL_RATE_ROUNDS / max(rounds, _ENDLESS_FULL_RATE_ROUNDS))
        return rate_at(0, steps_done, _WARM_UP_STEPS) * slowing
    # Down to zero, or the last mean's weights would not fit its normalisation statistics.
    return rate_at(rounds / turn.rounds_planned, steps_done, _WARM_UP_STEPS)
