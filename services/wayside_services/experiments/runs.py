"""What defines one run of an experiment, and what is kept of it."""

from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from wayside.errors import InputError
from wayside.files import write_atomically
from wayside.protocol.fleet import Scoring
from wayside.protocol.journal import Revisable, RoundRecord
from wayside.protocol.pace import Strategy
from wayside.protocol.wire import Stored, digest
from wayside.task import Split, TaskSetup

Metrics = dict[str, float]


class Run(Revisable):
    data: Path | None
    options: dict[str, str]
    split: Split
    vehicles: int
    rounds: int
    momentum: float
    proximal: float
    seed: int = 0
    scoring: Scoring = "private"
    selection: Strategy = "hybrid"
    attacks: list[str] = Field(default_factory=list)
    absent: int = 0
    """So many of the last vehicles take no part."""
    slowest: float = 1.0
    one_machine: bool = False
    """No fleet: one model takes every vehicle's steps, on all of their frames."""

    def setup(self, place: int) -> TaskSetup:
        return TaskSetup(self.options, self.data, self.seed, place, self.vehicles, self.split)

    def path(self, out: Path) -> Path:
        return out / "runs" / f"{digest(self.model_dump_json().encode()).hex()[:16]}.json"


class Result(Stored):
    format: Literal[1] = 1
    run: Run
    metrics: Metrics
    by_time_of_day: dict[str, Metrics]
    night_vehicles: list[str] = Field(default_factory=list)
    attackers: dict[str, str] = Field(default_factory=dict)
    rounds: list[RoundRecord] = Field(default_factory=list)

    def save(self, out: Path) -> None:
        write_atomically(self.run.path(out), self.model_dump_json().encode())

    @classmethod
    def load(cls, run: Run, out: Path) -> "Result | None":
        if not (path := run.path(out)).exists():
            return None
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError:
            raise InputError(
                f"{path} is damaged, or from a newer release; delete it to repeat that run"
            ) from None
