"""What happens in one simulation: the fleet, and its faults. A story is a schedule written in TOML."""

from typing import Literal

from pydantic import Field

from wayside.protocol.fleet import Policy
from wayside.protocol.wire import Stored

Lie = Literal["lie-sketch", "lie-sum", "lie-sum-craftily"]
Habit = Literal[
    "slow", "mute", "large", "nan", "garbage", "oversize", "two-envelopes", "bad-bundle", "withhold-seeds"
]
Mishap = Literal["kill", "wipe", "freeze", "cut", "store-down", "hold", "delay", "lose", "duplicate", "pry"]


class Fault(Stored):
    do: Mishap | Lie | Habit
    who: str = "reputation"
    others: list[str] = Field(default_factory=list)
    """The far ends of a cut, or the RSUs whose bundles are bad."""
    amount: float = 0.0
    """Seconds for `delay` and `slow`; a chance for `lose` and `duplicate`."""
    at: float = 0.0
    """Seconds after the start, or after `step` if there is one."""
    step: str | None = None
    by: str | None = None
    """The host that must reach `step`; by default any."""
    round: int = 1
    """The first round in which `step` counts."""
    lasts: float | None = None
    """Seconds, though the calm ends it early; None is for good."""

    def __str__(self):
        return " ".join([self.do, self.who, *self.others, *([f"{self.amount:.2f}"] if self.amount else [])])


class Schedule(Stored):
    seed: int = 0
    """Fixes every latency, training time and clock."""
    rsus: int = 5
    vehicles: int = 4
    policy: Policy = Policy()
    pace: dict[str, float] = Field(default_factory=dict)
    skew_s: float = 0.0
    """The most by which two clocks differ."""
    faults: list[Fault] = Field(default_factory=list)
    calm_after_rounds: int = 1
    calm_at: float = 120.0
    """Faults stop once that many rounds are published, or at this time. One more round must follow."""


def names(role, count):
    return [f"{role}-{number}" for number in range(1, count + 1)]
