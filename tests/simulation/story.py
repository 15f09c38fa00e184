"""A named schedule with what must come of it, beyond the invariants that every schedule keeps."""

import tomllib
from pathlib import Path

from pydantic import Field

from tests.simulation.schedule import Schedule
from wayside.protocol.wire import Stored

STORIES = {path.stem: path for path in sorted((Path(__file__).parent / "stories").glob("*.toml"))}


class ExpectedRound(Stored):
    """Fields of the round's record; those left out may be anything."""

    number: int
    state: str = "published"
    selected: list[str] | None = None
    absent: list[str] | None = None
    rsus: list[str] | None = None
    wrong_rsus: list[str] = Field(default_factory=list)
    verified: bool | None = None
    reason: str = ""
    """Part of it."""
    rejected: dict[str, str] = Field(default_factory=dict)
    """Every rejected vehicle, with part of the reason."""
    model_ages: dict[str, int] = Field(default_factory=dict)
    lowered: list[str] = Field(default_factory=list)
    """Every vehicle whose reputation is now below a newcomer's."""
    within_s: float = 30


class Story(Schedule):
    rounds: list[ExpectedRound] = Field(min_length=1)
    trace: list[str] = Field(default_factory=list)
    """Parts of lines that the trace must hold, in this order."""

    @classmethod
    def read(cls, name):
        return cls.model_validate(tomllib.loads(STORIES[name].read_text()))
