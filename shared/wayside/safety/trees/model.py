"""A fault tree as its author wrote it, whichever file form it came from."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from wayside.errors import InputError

MAX_FILE_BYTES = 16 * 2**20
MAX_NESTING = 50
# Gates, nested formulas and events together.
MAX_ELEMENTS = 30_000
DEFAULT_MISSION_HOURS = 8760.0
DEFAULT_MAX_NODES = 20_000_000

# The fewest and most arguments of each operator. "same" is a gate that only renames its argument.
ARITY = {
    "and": (1, MAX_ELEMENTS),
    "or": (1, MAX_ELEMENTS),
    "nand": (1, MAX_ELEMENTS),
    "nor": (1, MAX_ELEMENTS),
    "atleast": (1, 1000),
    "xor": (2, 1000),
    "not": (1, 1),
    "same": (1, 1),
    "iff": (2, 2),
    "imply": (2, 2),
}


@dataclass(frozen=True)
class Formula:
    """Arguments are names, constants or nested formulas. `minimum` belongs to "atleast"."""

    operator: str
    arguments: tuple["Formula | str | bool", ...]
    minimum: int = 0

    def walk(self) -> Iterator["Formula"]:
        yield self
        for argument in self.arguments:
            if isinstance(argument, Formula):
                yield from argument.walk()

    def names(self) -> list[str]:
        return [name for formula in self.walk() for name in formula.arguments if isinstance(name, str)]


@dataclass
class FaultTree:
    """Checked on creation. Basic events are independent; house events are switches, on or off."""

    gates: dict[str, Formula]
    probabilities: dict[str, float]
    houses: dict[str, bool] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    # By default, the gates that no other gate uses.
    tops: list[str] = field(default_factory=list)
    assumptions: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not self.gates:
            raise InputError("the fault tree defines no gate")
        formulas = [(name, formula) for name, gate in self.gates.items() for formula in gate.walk()]
        if len(formulas) + len(self.probabilities) > MAX_ELEMENTS:
            raise InputError(f"the fault tree has more than the limit of {MAX_ELEMENTS:,} gates and events")
        for name, probability in self.probabilities.items():
            if not 0 <= probability <= 1:
                raise InputError(f"event {name!r} has probability {probability:g}, which is not from 0 to 1")
        for name, formula in formulas:
            self._check(name, formula)
        self._inputs = {name: gate.names() for name, gate in self.gates.items()}
        self._bottom_up = in_dependency_order(self._inputs, "gates")
        self.tops = self.tops or unused(self._inputs)
        for name in self.tops:
            if name not in self.gates:
                raise InputError(f"the top event {name!r} is not a gate")

    def gates_under(self, top: str) -> list[str]:
        """`top` and the gates it depends on, each after its own inputs."""
        reached = {top}
        for name in reversed(self._bottom_up):
            if name in reached:
                reached.update(self._inputs[name])
        return [name for name in self._bottom_up if name in reached]

    def _check(self, gate: str, formula: Formula) -> None:
        count, (fewest, most) = len(formula.arguments), ARITY[formula.operator]
        if not fewest <= count <= most:
            allowed = fewest if fewest == most else f"{fewest} to {most}"
            raise InputError(f"gate {gate!r}: {formula.operator} takes {allowed} input(s), not {count}")
        names = [name for name in formula.arguments if isinstance(name, str)]
        for name in names:
            if name not in self.gates and name not in self.probabilities and name not in self.houses:
                raise InputError(f"gate {gate!r} uses {name!r}, which is not defined")
        if formula.operator == "atleast" and not 1 <= formula.minimum <= count:
            raise InputError(f"gate {gate!r} asks for at least {formula.minimum} of {count} inputs")
        if formula.operator in ("atleast", "xor") and len(set(names)) < len(names):
            raise InputError(f"gate {gate!r} lists an input twice, so its count is ambiguous")


def in_dependency_order(inputs: Mapping[str, Iterable[str]], what: str) -> list[str]:
    try:
        return [name for name in TopologicalSorter(inputs).static_order() if name in inputs]
    except CycleError as error:
        cycle = error.args[1][::-1]
        shown = cycle if len(cycle) <= 12 else [*cycle[:6], "...", *cycle[-5:]]
        raise InputError(f"the {what} form a cycle: {' -> '.join(shown)}") from error


def unused(inputs: Mapping[str, Iterable[str]]) -> list[str]:
    used = {name for names in inputs.values() for name in names}
    return [name for name in inputs if name not in used]


def read_limited(path: Path) -> bytes:
    if not os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises for a name that is too long
        raise InputError(f"there is no fault-tree file at {path}")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
    return path.read_bytes()
