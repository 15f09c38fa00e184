"""The one interface through which a fleet reaches a model and its data."""

import importlib
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from wayside.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor, nn

DEFAULT_TASK = "wayside.perception.task:PerceptionTask"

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
    def __init__(self, setup: TaskSetup) -> None:
        self.setup = setup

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
        """Each task head's name, with the prefixes of its tensors' names. The rest is the trunk."""
        return {}

    def config(self) -> dict[str, Any]:
        """JSON data stored in every checkpoint, so that the file loads with no other argument."""
        return {"kind": type(self).__name__, "options": dict(self.setup.options)}

    def check_data(self) -> None:  # noqa: B027 - optional for a task
        """Raise `InputError` for data that would fail later. Runs before a fleet starts."""


def load_task(reference: str, setup: TaskSetup) -> Task:
    """Build the task that `MODULE:NAME` names. The module may lie in the working folder."""
    module, _, name = reference.partition(":")
    if not (module and name):
        raise InputError(f"a task is named as MODULE:NAME, not {reference!r}")
    if reference != DEFAULT_TASK and (here := str(Path.cwd())) not in sys.path:
        sys.path.append(here)  # Last, so that the user's files shadow no library.
    try:
        task_class = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError) as error:
        raise InputError(f"cannot load the task {reference}: {error}") from error
    if not (isinstance(task_class, type) and issubclass(task_class, Task)):
        raise InputError(f"{reference} is not a subclass of wayside.task.Task")
    return task_class(setup)
