"""A task seen as plain arrays, which is all that the services handle."""

from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from wayside.checkpoint import Checkpoint, Tensors
from wayside.errors import InputError
from wayside.task import Task, Turn

if TYPE_CHECKING:
    from torch import nn


class Trainer(Protocol):
    def train(self, tensors: Tensors, turn: Turn) -> Tensors:
        """The model after one round of local training. `tensors` stays as it is."""


class Learner:
    def __init__(self, task: Task) -> None:
        self.task = task

    @cached_property
    def model(self) -> "nn.Module":
        return self.task.build_model()

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self._tensors(), self.task.config())

    def train(self, tensors: Tensors, turn: Turn) -> Tensors:
        self._load(tensors)
        self.model.train()
        self.task.train(self.model, turn)
        return self._tensors()

    def evaluate(self, tensors: Tensors) -> dict[str, float]:
        self._load(tensors)
        self.model.eval()
        return {name: float(score) for name, score in self.task.evaluate(self.model).items()}

    def _load(self, tensors: Tensors) -> None:
        import torch

        try:
            self.model.load_state_dict({name: torch.tensor(values) for name, values in tensors.items()})
        except RuntimeError as error:
            raise InputError(f"the fleet's model does not fit this member's task: {error}") from error

    def _tensors(self) -> Tensors:
        import torch

        # NumPy has no bfloat16; loading casts it back.
        return {
            name: (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
            for name, tensor in self.model.state_dict().items()
        }
