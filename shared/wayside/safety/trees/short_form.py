"""The short TOML form: a table of gates and a table of events."""

import sys
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wayside.errors import InputError
from wayside.safety.trees.expressions import exponential
from wayside.safety.trees.model import FaultTree, Formula, read_limited

FORMAT = 1
_SETTINGS = ("top", "mission_hours")
_TABLES = ("gates", "events")


def read_short_form(paths: Sequence[Path], mission_hours: float | None) -> FaultTree:
    settings: dict[str, Any] = {}
    tables: dict[str, dict[str, Any]] = {name: {} for name in _TABLES}
    for path in paths:
        _merge(path, settings, tables)
    hours = settings.get("mission_hours") if mission_hours is None else mission_hours
    entries = tables["gates"] | tables["events"]
    labels = {
        name: str(entry.pop("label"))
        for name, entry in entries.items()
        if isinstance(entry, dict) and "label" in entry
    }
    states = {name: _event(name, entry, hours) for name, entry in tables["events"].items()}
    return FaultTree(
        gates={name: _gate(name, entry) for name, entry in tables["gates"].items()},
        probabilities={name: state for name, state in states.items() if not isinstance(state, bool)},
        houses={name: state for name, state in states.items() if isinstance(state, bool)},
        labels=labels,
        tops=[str(settings["top"])] if "top" in settings else [],
        assumptions=[] if hours is None else [f"The mission lasts {_number('mission_hours', hours):g} h."],
    )


def _merge(path: Path, settings: dict[str, Any], tables: dict[str, dict[str, Any]]) -> None:
    try:
        document = tomllib.loads(read_limited(path).decode("utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}") from error
    except RecursionError as error:
        raise InputError(f"{path} nests too deeply; a gate's inputs are plain names") from error
    if (version := document.pop("format", FORMAT)) != FORMAT:
        raise InputError(f"{path} has format {version!r}; this release reads the number {FORMAT}")
    for key, value in document.items():
        if key in _SETTINGS:
            if settings.setdefault(key, value) != value:
                raise InputError(f"{path} gives another {key} than the file before it")
        elif key in _TABLES and isinstance(value, dict):
            for name, entry in value.items():
                if any(name in table for table in tables.values()):
                    raise InputError(f"{path}: {name!r} is defined twice")
                tables[key][name] = entry
        else:
            raise InputError(
                f"{path}: {key!r} is not supported; use [gates], [events], top and mission_hours"
            )


def _gate(name: str, entry: Any) -> Formula:
    keys = set(entry) if isinstance(entry, dict) else set()
    if keys == {"at_least", "of"} and type(entry["at_least"]) is int:
        return Formula("atleast", _inputs(name, entry["of"]), entry["at_least"])
    if len(keys) == 1 and keys <= {"and", "or", "xor", "not"}:
        [(operator, inputs)] = entry.items()
        return Formula(operator, _inputs(name, inputs))
    raise InputError(
        f"gate {name!r} has {sorted(keys) or entry!r}, which is not supported; a gate has one of "
        "`and`, `or`, `xor`, `not`, or a whole number `at_least` with `of`"
    )


def _inputs(gate: str, value: Any) -> tuple[str, ...]:
    names = value if isinstance(value, list) else [value]
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"gate {gate!r}: inputs are names in quotes; give a nested formula its own gate")
    return tuple(names)


def _event(name: str, entry: Any, hours: Any) -> float | bool:
    if not isinstance(entry, dict):
        entry = {"house" if isinstance(entry, bool) else "probability": entry}
    if set(entry) == {"house"} and isinstance(entry["house"], bool):
        return entry["house"]
    if set(entry) == {"probability"}:
        return _number(f"event {name!r}", entry["probability"])
    if set(entry) == {"rate"}:
        if hours is None:
            raise InputError(f"event {name!r} has a rate per hour, so the tree needs mission_hours")
        return exponential(_number(f"event {name!r}", entry["rate"]), _number("mission_hours", hours))
    raise InputError(
        f"event {name!r} has {sorted(entry)}, which is not supported; an event has one of "
        "`probability`, `rate`, or `house` set to true or false"
    )


def _number(what: str, value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value <= sys.float_info.max:
        raise InputError(f"{what} needs a number of 0 or more, without quotes, not {value!r}")
    return float(value)
