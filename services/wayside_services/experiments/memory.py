"""Training is a function of the model, the data and the turn, so runs that coincide can share it."""

import copy
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np
from blake3 import blake3

from wayside.checkpoint import Tensors
from wayside.learner import Learner
from wayside.task import Turn

Value = TypeVar("Value", Tensors, dict[str, float])

_MOST_BYTES = 2 * 2**30


class Memory:
    """Forgets what was used least lately."""

    def __init__(self) -> None:
        self._values: OrderedDict[Hashable, Any] = OrderedDict()
        self._bytes = 0

    def recall(self, key: Hashable, tensors: Tensors, work: Callable[[], Value]) -> Value:
        state = blake3()
        for _, tensor in sorted(tensors.items()):
            state.update(tensor.tobytes())
        if (key := (key, state.digest())) not in self._values:
            self._values[key] = copy.deepcopy(work())  # A learner reuses its model's memory.
            self._bytes += _size(self._values[key])
        self._values.move_to_end(key)
        value: Value = self._values[key]
        while self._bytes > _MOST_BYTES:
            self._bytes -= _size(self._values.popitem(last=False)[1])
        return value


class RememberingTrainer:
    def __init__(self, learner: Learner, memory: Memory) -> None:
        self.learner, self._memory = learner, memory

    def train(self, tensors: Tensors, turn: Turn) -> Tensors:
        return self._memory.recall((self, "train", turn), tensors, lambda: self.learner.train(tensors, turn))

    def gradient(self, tensors: Tensors, turn: Turn) -> Tensors:
        return self._memory.recall(
            (self, "gradient", turn), tensors, lambda: self.learner.gradient(tensors, turn)
        )

    def losses(self, tensors: Tensors, turn: Turn) -> dict[str, float]:
        return self._memory.recall(
            (self, "losses", turn), tensors, lambda: self.learner.losses(tensors, turn)
        )


def _size(value: dict[str, Any]) -> int:
    return sum(np.asarray(each).nbytes for each in value.values())
