"""The one interface through which a fleet reaches a model and its data."""

import copy
import importlib
import inspect
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from wayside.errors import InputError
from wayside.task_faults import blaming, is_built_in

if TYPE_CHECKING:
    from torch import Tensor, nn

DEFAULT_TASK = "wayside.perception.task:PerceptionTask"

_METHODS = ("build_model", "train", "evaluate", "losses", "segments", "config", "check_data")

Split = Literal["iid", "weather"]


@dataclass(frozen=True)
class TaskSetup:
    """What one member knows: the fleet's model options, and where its own data is."""

    options: Mapping[str, str] = field(default_factory=dict)
    data: Path | None = None
    """Without a folder, a task generates its data or refuses."""
    seed: int = 0
    part: int = 0
    """A testbed's vehicles divide one data set: this one trains on `part`, from 0, of `parts`."""
    parts: int = 1
    split: Split = "iid"


@dataclass(frozen=True)
class Turn:
    """Where a vehicle's training stands in the whole run, for schedules and seeds."""

    rounds_published: int
    rounds_planned: int | None
    """None when the fleet trains until it is stopped."""
    number: int = 0
    """The round's number. It also moves on when a round is aborted, so seed with it: no result may repeat."""


class Task(ABC):
    def __init__(self, setup: TaskSetup | None = None) -> None:
        if setup is not None:
            self.setup = setup

    def __init_subclass__(cls) -> None:
        """Whoever calls a user's method, what it raises becomes one message."""
        super().__init_subclass__()
        for name in () if is_built_in(cls.__module__) else _METHODS:
            owner = next(each for each in cls.__mro__ if name in vars(each))
            if inspect.isfunction(method := vars(owner)[name]) and (
                owner is cls or Task not in owner.__mro__
            ):
                setattr(cls, name, blaming(f"the task's {name} failed")(method))

    @cached_property
    def setup(self) -> TaskSetup:
        """Set by `load_task` at the latest. A default would give every vehicle the same data."""
        raise InputError(
            f"{type(self).__name__} reads self.setup before it has one; "
            "let __init__ take a `setup`, and pass it to super().__init__"
        )

    @abstractmethod
    def build_model(self) -> "nn.Module":
        """A new model, with the weights that the fleet starts from."""

    @abstractmethod
    def train(self, model: "nn.Module", turn: Turn) -> None:
        """One round's training, in place, on this vehicle's data."""

    @abstractmethod
    def evaluate(self, model: "nn.Module") -> dict[str, float]:
        """Scores on held-out data, by name."""

    def losses(self, model: "nn.Module", turn: Turn) -> Mapping[str, "Tensor"]:
        """Each head's loss on a sample of this vehicle's data; the same sample for the same turn.

        With it, a trusted vehicle judges the others' updates. Without it, they are only compared.
        """
        return {}

    def segments(self) -> Mapping[str, Sequence[str]]:
        """Each task head's name, with the prefixes of its tensors' names. The rest is the trunk.

        Without any, the model is cut along its own modules.
        """
        return {}

    def config(self) -> dict[str, Any]:
        """JSON data stored in every checkpoint, so that the file loads with no other argument."""
        return {"kind": type(self).__name__, "options": dict(self.setup.options)}

    def check_data(self) -> None:  # noqa: B027 - optional for a task
        """Raise `InputError` for data that would fail later. Runs before a fleet starts."""


def load_task(reference: str, setup: TaskSetup) -> Task:
    """`MODULE:NAME` names a subclass of `Task`, an instance, or a function that returns one.

    The module may lie in the working folder. The class or function may take `setup`.
    """
    module, _, name = reference.partition(":")
    if not all(part.isidentifier() for part in name.split(".")) or not module or "/" in module:
        raise InputError(
            f"a task is named as MODULE:NAME, such as my_package.tasks:my_task, not {reference!r}"
        )
    if reference == DEFAULT_TASK:
        return _make(reference, getattr(importlib.import_module(module), name), setup)
    if (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)  # Last, so that the user's files shadow no library.
    with blaming(f"cannot load the task {reference}"):
        imported = importlib.import_module(module)
        if not hasattr(imported, name.partition(".")[0]):
            raise InputError(f"cannot load the task {reference}: {imported} defines no {name}")
        return _make(reference, reduce(getattr, name.split("."), imported), setup)


def _make(reference: str, named: Any, setup: TaskSetup) -> Task:
    is_factory = issubclass(named, Task) if isinstance(named, type) else _is_function(named)
    takes_setup = is_factory and _takes_setup(named)
    task = named(setup) if takes_setup else named() if is_factory else named
    if not isinstance(task, Task):
        what = f"the class {task.__name__}" if isinstance(task, type) else f"a {type(task).__name__}"
        raise InputError(
            f"{reference} {'returns' if is_factory else 'is'} {what}; a task is a subclass of "
            "wayside.task.Task, an instance of one, or a function that returns an instance"
        )
    if not (takes_setup and "setup" in vars(task)):
        task = copy.copy(task)  # One process may load the same instance for several vehicles.
        vars(task)["setup"] = setup
    return task


def _is_function(named: Any) -> bool:
    """A torch module is callable too, but calling it makes no task."""
    return inspect.isroutine(inspect.unwrap(named)) or isinstance(named, partial)


def _takes_setup(factory: Any) -> bool:
    """An argument with a default, such as `rate=0.1`, is the user's own unless it is called `setup`."""
    first = next(iter(inspect.signature(factory).parameters.values()), None)
    if first is None or first.kind in (first.KEYWORD_ONLY, first.VAR_KEYWORD):
        return False
    return first.name == "setup" or first.default is first.empty
