"""A task seen as plain arrays, which is all that the services handle."""

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from wayside.checkpoint import Checkpoint, Tensors
from wayside.errors import InputError
from wayside.task import Task, Turn
from wayside.task_faults import blaming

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
        import torch

        from wayside.model_state import check_storable

        with torch.random.fork_rng(devices=[]):
            # Members then also agree on what no checkpoint holds, such as a buffer that is not persistent.
            torch.default_generator.manual_seed(self.task.setup.seed % 2**64)
            model = self.task.build_model()
        if not isinstance(model, torch.nn.Module):
            raise InputError(f"the task's build_model must return a torch.nn.Module, not {_kind(model)}")
        check_storable(model)
        return model

    @cached_property
    def frozen(self) -> list[str]:
        """The parameters that `build_model` froze, which are never sent."""
        from wayside.model_state import frozen_names

        return frozen_names(self.model)

    @property
    def tied(self) -> dict[str, str]:
        from wayside.model_state import tied_names

        return tied_names(self.model)

    def segments(self) -> dict[str, list[str]]:
        names, named = self._tensors(), _by_name("segments", self.task.segments(), "lists of prefixes")
        heads = {
            head: list(each) if isinstance(each, list | tuple) else [each] for head, each in named.items()
        }
        for head, prefixes in heads.items():
            for prefix in prefixes:
                if not (isinstance(prefix, str) and any(name.startswith(prefix) for name in names)):
                    raise InputError(
                        f"the task's segment {head} has the prefix {prefix!r}, but no tensor has"
                    )
        return heads

    def checkpoint(self) -> Checkpoint:
        tensors = {name: values.copy() for name, values in self._tensors().items()}
        for name, weight in self.model.named_parameters():
            if weight.requires_grad and not weight.isfinite().all():
                raise InputError(f"the task's build_model leaves NaN or infinity in {name}")
        with blaming("the task's config is not JSON data"):
            config = json.loads(json.dumps(_by_name("config", self.task.config(), "JSON data")))
        return Checkpoint(tensors, config)

    def train(self, tensors: Tensors, turn: Turn) -> Tensors:
        import torch

        frozen = self.frozen  # Noted before any training can thaw them.
        self.load(tensors)
        self.model.train()
        with self._anchored():
            result: object = self.task.train(self.model, turn)
        if isinstance(result, torch.nn.Module) and result is not self.model:
            raise InputError("the task's train returns another model; it must train the given one, in place")
        trained = self._tensors()
        for name, values in tensors.items():
            if name not in trained or trained[name].shape != values.shape:
                raise InputError(f"the task's train removed or reshaped {name}; only values may change")
        for name in frozen:
            if not np.array_equal(trained[name], tensors[name].astype(trained[name].dtype, copy=False), True):
                raise InputError(f"the task's train changed {name}, which build_model froze and is not sent")
        return trained

    def gradient(self, tensors: Tensors, turn: Turn) -> Tensors:
        import torch

        # A head that is frozen throughout has a loss, but no slope.
        if not (losses := [loss for loss in self._losses(tensors, turn).values() if loss.requires_grad]):
            return {}
        weights = {name: weight for name, weight in self.model.named_parameters() if weight.requires_grad}
        with blaming("the task's losses have no gradient"):
            slopes = torch.autograd.grad(losses, list(weights.values()), allow_unused=True)
        return {
            name: slope.to_dense().float().numpy(force=True)
            for name, slope in zip(weights, slopes, strict=True)
            if slope is not None
        }

    def losses(self, tensors: Tensors, turn: Turn) -> dict[str, float]:
        import torch

        with torch.no_grad():
            return {head: float(loss) for head, loss in self._losses(tensors, turn).items()}

    def evaluate(self, tensors: Tensors) -> dict[str, float]:
        import torch

        self.load(tensors)
        self.model.eval()
        scores = _by_name("evaluate", self.task.evaluate(self.model), "numbers")
        with blaming("the task's evaluate must give one number for each name"), torch.no_grad():
            return {name: float(score) for name, score in scores.items()}

    def _losses(self, tensors: Tensors, turn: Turn) -> Mapping[str, "Tensor"]:
        """In training mode: another vehicle's normalisation statistics would count its weather against it."""
        import torch

        self.load(tensors)
        self.model.train()
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(turn.number)  # Every model meets the same dropout.
            losses = _by_name("losses", self.task.losses(self.model, turn), "tensors")
        for head, loss in losses.items():
            if not (isinstance(loss, torch.Tensor) and loss.numel() == 1):
                raise InputError(
                    f"the task's losses must give {head} as a tensor of one value, such as a mean"
                )
        return losses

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
        if slope.is_sparse:
            raise InputError("--proximal needs dense gradients, and the task's model has a sparse one")
        return slope + self._proximal * (weight.detach() - anchor.to(weight.device))

    def load(self, tensors: Tensors) -> None:
        from wayside.model_state import load_arrays

        load_arrays(self.model, tensors)

    def _tensors(self) -> Tensors:
        from wayside.model_state import arrays_of

        return arrays_of(self.model)


def _by_name(method: str, result: object, values: str) -> dict[str, Any]:
    if not (isinstance(result, Mapping) and all(isinstance(name, str) for name in result)):
        raise InputError(
            f"the task's {method} must return a dict from names to {values}, not {_kind(result)}"
        )
    return dict(result)


def _kind(value: object) -> str:
    return "None" if value is None else f"this {type(value).__name__}"
