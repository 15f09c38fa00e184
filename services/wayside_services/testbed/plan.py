"""The settings of a local run, kept in its folder so that it resumes as it began."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from wayside.errors import InputError
from wayside.files import write_atomically
from wayside.protocol.fleet import Scoring
from wayside.protocol.journal import Revisable
from wayside.protocol.pace import Strategy
from wayside.task import Split, TaskSetup

_FREE_TO_CHANGE = {"rounds", "port", "data", "store", "model_source", "cohort", "slowest"}


class Plan(Revisable):
    format: Literal[1] = 1
    data: Path | None
    vehicles: int
    rsus: int
    threshold: int
    rounds: int
    task: str
    model: str | None
    image_size: str | None
    split: Split
    seed: int
    port: int
    store: str | None = Field(repr=False)
    model_source: Literal["download", "shares"]
    task_option: list[str]
    scoring: Scoring
    selection: Strategy
    momentum: float
    proximal: float
    cohort: int
    attack: list[str]
    slowest: float

    @property
    def setup(self) -> TaskSetup:
        options = task_options(self.model, self.image_size, self.task_option)
        return TaskSetup(options, self.data, self.seed, parts=self.vehicles, split=self.split)

    def save(self, out: Path) -> None:
        # Private, as the store's URL may hold a password.
        write_atomically(out / "plan.json", self.model_dump_json(indent=2).encode(), private=True)

    def resuming(self, out: Path, given: Collection[str]) -> "Plan":
        """The saved plan, with those of the `given` settings that a run may change on the way."""
        try:
            saved = Plan.model_validate_json((out / "plan.json").read_bytes())
        except (FileNotFoundError, ValidationError):
            raise InputError(f"{out} holds a fleet, but no plan.json that this release reads") from None
        changed = {key: getattr(self, key) for key in given if getattr(self, key) != getattr(saved, key)}
        for key in sorted(changed.keys() - _FREE_TO_CHANGE):
            flag, was = "--" + key.replace("_", "-"), getattr(saved, key)
            values = was if isinstance(was, list) else [] if was is None else [was]
            began = "with " + " ".join(f"{flag} {value}" for value in values) if values else f"without {flag}"
            raise InputError(f"the run in {out} began {began}; resume it so, or choose another --out")
        return saved.but(**changed)


def task_options(model: str | None, image_size: str | None, others: Iterable[str] = ()) -> dict[str, str]:
    options = {
        key: value for key, value in (("model", model), ("image_size", image_size)) if value is not None
    }
    for text in others:
        key, equals, value = map(str.strip, text.partition("="))
        if not (key and equals):
            raise InputError(f"a task option is KEY=VALUE, such as steps=20, not {text!r}")
        if options.setdefault(key, value) != value:
            raise InputError(f"the task option {key} is given as both {options[key]!r} and {value!r}")
    return options
