"""A task seen as plain arrays, which is all that the services handle."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Protocol

from wayside.checkpoint import Checkpoint, Tensors
from wayside.errors import InputError
from wayside.task import Task, Turn

if TYPE_CHECKING:
    from torch import Tensor, nn


class Trainer(Protocol):
    def train(self, tensors: Tensors, turn: Turn) -> Tensors:
        """The model after one round of local training. `tensors` stays as it is."""

    def gradient(self, tensors: Tensors, turn: Turn) -> Tensors:
        """Of the loss on this vehicle's data, for the tensors that have one."""

    def losses(self, tensors: Tensors, turn: Turn) -> dict[str, float]:
        """By head, on this vehicle's data."""


class Learner:
    def __init__(self, task: Task, proximal: float = 0.0) -> None:
        """`proximal` is FedProx's mu: how hard training is pulled back to the model that it began from."""
        self.task, self._proximal = task, proximal

    @cached_property
    def model(self) -> "nn.Module":
        return self.task.build_model()

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self._tensors(), self.task.config())

    def train(self, tensors: Tensors, turn: Turn) -> Tensors:
        self._load(tensors)
        self.model.train()
        with self._anchored():
            self.task.train(self.model, turn)
        return self._tensors()

    def gradient(self, tensors: Tensors, turn: Turn) -> Tensors:
        import torch

        if not (losses := self._losses(tensors, turn)):
            return {}
        weights = {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}
        slopes = torch.autograd.grad(list(losses.values()), list(weights.values()), allow_unused=True)
        return {
            name: slope.float().numpy(force=True)
            for name, slope in zip(weights, slopes, strict=True)
            if slope is not None
        }

    def losses(self, tensors: Tensors, turn: Turn) -> dict[str, float]:
        import torch

        with torch.no_grad():
            return {head: float(loss) for head, loss in self._losses(tensors, turn).items()}

    def evaluate(self, tensors: Tensors) -> dict[str, float]:
        self._load(tensors)
        self.model.eval()
        return {name: float(score) for name, score in self.task.evaluate(self.model).items()}

    def _losses(self, tensors: Tensors, turn: Turn) -> Mapping[str, "Tensor"]:
        """In training mode: another vehicle's normalisation statistics would count its weather against it."""
        import torch

        self._load(tensors)
        self.model.train()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(turn.number)  # Every model meets the same dropout.
            return self.task.losses(self.model, turn)

    @contextmanager
    def _anchored(self) -> Iterator[None]:
        """Hooks add the proximal term's gradient, so a task's own loop needs no change."""
        with ExitStack() as hooks:
            for weight in self.model.parameters() if self._proximal else ():
                if weight.requires_grad:
                    pull = partial(self._pull, weight, weight.detach().clone())
                    hooks.enter_context(weight.register_hook(pull))  # type: ignore[no-untyped-call]
            yield

    def _pull(self, weight: "Tensor", anchor: "Tensor", slope: "Tensor") -> "Tensor":
        return slope + self._proximal * (weight.detach() - anchor.to(weight.device))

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
