"""The fault-tree layer of the Open-PSA Model Exchange Format. Whatever is not understood is refused."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from xml.etree.ElementTree import Element

from wayside.errors import InputError
from wayside.safety.trees.expressions import FUNCTIONS
from wayside.safety.trees.model import (
    ARITY,
    DEFAULT_MISSION_HOURS,
    FaultTree,
    Formula,
    in_dependency_order,
    unused,
)
from wayside.safety.trees.xml_files import attribute, check_attributes, parts, read_models

_EVENTS = ("gate", "basic-event", "house-event")
_CONTAINERS = ("define-fault-tree", "define-component", "model-data")
# Nothing is converted, so a rate per year beside a time in hours would be silently wrong.
_UNITS = ("bool", "int", "float", "hours", "hours-1", "demands")
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}

_Value = TypeVar("_Value")


@dataclass(frozen=True)
class _Definition:
    kind: str
    # A public element's own name, or a private one's whole path.
    name: str
    scope: tuple[str, ...]
    element: Element
    file: Path

    @property
    def body(self) -> Element:
        children = parts(self.element)
        if len(children) != 1:
            raise InputError(f"it needs exactly one formula or value, and has {len(children)}")
        return children[0]

    def read(self, reader: Callable[["_Definition"], _Value]) -> _Value:
        try:
            return reader(self)
        except InputError as error:
            raise InputError(f"{self.file}, {self.kind} {self.name!r}: {error}") from error


def read_openpsa(paths: Sequence[Path], mission_hours: float | None) -> FaultTree:
    reader = _Reader(DEFAULT_MISSION_HOURS if mission_hours is None else mission_hours)
    for path, root in read_models(paths):
        try:
            reader.collect(root, (), "public", path)
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
    return reader.tree()


class _Reader:
    def __init__(self, mission_hours: float) -> None:
        self._mission_hours = mission_hours
        self._defined: dict[str, dict[str, _Definition]] = defaultdict(dict)
        # By (is a parameter, name or path): parameters and events are named apart.
        self._index: dict[tuple[bool, str], _Definition] = {}
        self._parameters: dict[str, float] = {}
        self._assumptions: set[str] = set()

    def collect(self, container: Element, scope: tuple[str, ...], role: str, file: Path) -> None:
        check_attributes(container, "name", "role")
        for child in parts(container):
            kind, child_role = child.tag.removeprefix("define-"), child.get("role", role)
            if child_role not in ("public", "private"):
                raise InputError(f"a role is public or private, not {child_role!r}")
            if child.tag in _CONTAINERS:
                inner = scope if child.tag == "model-data" else (*scope, attribute(child, "name"))
                self.collect(child, inner, child_role, file)
            elif kind != child.tag and kind in (*_EVENTS, "parameter"):
                check_attributes(child, "name", "role", "unit")
                own_name = attribute(child, "name")
                path = ".".join((*scope, own_name))
                name = own_name if child_role == "public" else path
                self._define(_Definition(kind, name, scope, child, file), path)
            else:
                raise InputError(f"<{child.tag}> is not supported")

    def tree(self) -> FaultTree:
        parameters = self._defined["parameter"]
        for name in in_dependency_order(self._read_all("parameter", self._parameters_used), "parameters"):
            self._parameters[name] = parameters[name].read(self._value)
        gates = self._read_all("gate", self._gate)
        probabilities = self._read_all("basic-event", self._value)
        # As in SCRAM, every fault tree has its own tops, even those that another tree uses.
        by_tree: dict[tuple[str, ...], dict[str, list[str]]] = defaultdict(dict)
        for name, definition in self._defined["gate"].items():
            by_tree[definition.scope[:1]][name] = gates[name].names()
        labels = {
            name: " ".join(label.split())
            for kind in _EVENTS
            for name, definition in self._defined[kind].items()
            if (label := definition.element.findtext("label"))
        }
        tops = [top for inputs in by_tree.values() for top in unused(inputs)]
        houses = self._read_all("house-event", _house_state)
        return FaultTree(gates, probabilities, houses, labels, tops, sorted(self._assumptions))

    def _define(self, definition: _Definition, path: str) -> None:
        for key in {definition.name, path}:
            if self._index.setdefault((definition.kind == "parameter", key), definition) is not definition:
                raise InputError(f"{definition.name!r} is defined twice")
        self._defined[definition.kind][definition.name] = definition

    def _read_all(self, kind: str, reader: Callable[[_Definition], _Value]) -> dict[str, _Value]:
        return {name: definition.read(reader) for name, definition in self._defined[kind].items()}

    def _resolve(self, reference: Element, scope: tuple[str, ...]) -> str:
        """A name means the element beside it, if there is one, and otherwise a public one or a path."""
        _check_leaf(reference, "name", "type", "unit")
        name, kind = attribute(reference, "name"), reference.get("type", reference.tag)
        is_parameter = reference.tag == "parameter"
        found = self._index.get((is_parameter, ".".join((*scope, name)))) or self._index.get(
            (is_parameter, name)
        )
        if found is None:
            raise InputError(f"it uses the {kind} {name!r}, which is not defined")
        if kind not in ("event", found.kind):
            raise InputError(f"it uses {name!r} as a {kind}, but that is a {found.kind}")
        return found.name

    def _gate(self, definition: _Definition) -> Formula:
        formula = self._formula(definition.body, definition.scope)
        return formula if isinstance(formula, Formula) else Formula("same", (formula,))

    def _formula(self, element: Element, scope: tuple[str, ...]) -> Formula | str | bool:
        if element.tag in _EVENTS or element.tag == "event":
            return self._resolve(element, scope)
        if element.tag == "constant":
            return _boolean(element)
        if element.tag not in ARITY or element.tag == "same":
            raise InputError(f"<{element.tag}> is not supported in a formula")
        arguments = tuple(self._formula(child, scope) for child in element)
        if element.tag != "atleast":
            check_attributes(element)
            return Formula(element.tag, arguments)
        check_attributes(element, "min")
        return Formula(element.tag, arguments, int(_number(element, "min", int)))

    def _parameters_used(self, definition: _Definition) -> list[str]:
        return [self._resolve(element, definition.scope) for element in definition.body.iter("parameter")]

    def _value(self, definition: _Definition) -> float:
        _check_unit(definition.element)
        return self._evaluate(definition.body, definition.scope)

    def _evaluate(self, element: Element, scope: tuple[str, ...]) -> float:
        tag = element.tag
        if tag in ("float", "int"):
            _check_leaf(element, "value")
            return _number(element, "value", float if tag == "float" else int)
        if tag == "bool":
            return float(_boolean(element))
        if tag == "parameter":
            return self._parameters[self._resolve(element, scope)]
        if tag == "system-mission-time":
            _check_leaf(element, "unit")
            self._assumptions.add(f"The mission lasts {self._mission_hours:g} h.")
            return self._mission_hours
        function = FUNCTIONS.get((tag, len(element))) or FUNCTIONS.get((tag, None))
        if function is None:
            raise InputError(f"the expression <{tag}> with {len(element)} argument(s) is not supported")
        check_attributes(element)
        if tag.endswith("-deviate"):
            self._assumptions.add("Random deviates are taken at their means.")
        arguments = [self._evaluate(child, scope) for child in element]
        try:
            return function(*arguments)
        except (ArithmeticError, ValueError, TypeError) as error:
            raise InputError(f"<{tag}> has no value for {arguments}") from error


def _house_state(definition: _Definition) -> bool:
    """The format says that a house event with no constant is false."""
    return bool(parts(definition.element)) and _boolean(definition.body)


def _boolean(element: Element) -> bool:
    _check_leaf(element, "value")
    value = element.get("value", "").strip()
    if element.tag not in ("constant", "bool") or value not in _BOOLEANS:
        raise InputError(f"expected a constant that is true or false, not <{element.tag} value={value!r}>")
    return _BOOLEANS[value]


def _number(element: Element, key: str, parse: Callable[[str], float]) -> float:
    text = attribute(element, key)
    try:
        value = float(parse(text))
    except (ValueError, OverflowError):
        value = math.nan
    if not math.isfinite(value):
        example = "3" if parse is int else "0.001 or 1e-3"
        raise InputError(f"<{element.tag}> has {key}={text[:40]!r}; write a number such as {example}")
    return value


def _check_leaf(element: Element, *attributes: str) -> None:
    if len(element):
        raise InputError(f"<{element[0].tag}> is not supported inside <{element.tag}>")
    check_attributes(element, *attributes)
    _check_unit(element)


def _check_unit(element: Element) -> None:
    if element.get("unit", "float") not in _UNITS:
        raise InputError(f"the unit {element.get('unit')!r} is not supported; convert to hours or hours-1")
