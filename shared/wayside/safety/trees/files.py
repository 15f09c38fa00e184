"""Fault-tree files by name: Open-PSA XML, or the short TOML form."""

import math
from collections.abc import Sequence
from pathlib import Path

from wayside.errors import InputError
from wayside.safety.trees.model import FaultTree
from wayside.safety.trees.openpsa import read_openpsa
from wayside.safety.trees.short_form import read_short_form


def read_tree(paths: Sequence[Path], mission_hours: float | None = None) -> FaultTree:
    """The files together are one model. `mission_hours` overrides what they or the default say."""
    if mission_hours is not None and not 0 <= mission_hours < math.inf:
        raise InputError(f"the mission time must be 0 hours or more, not {mission_hours}")
    paths = list({path.resolve(): path for path in paths}.values())
    short = [path.suffix.lower() == ".toml" for path in paths]
    if any(short) and not all(short):
        raise InputError("give TOML files or XML files, not both")
    return read_short_form(paths, mission_hours) if all(short) else read_openpsa(paths, mission_hours)
