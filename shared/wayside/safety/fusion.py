"""From an error rate per demand, and a hardware failure rate, to a component's failure per mission."""

import math
from dataclasses import asdict, dataclass
from typing import Any

from wayside.errors import InputError
from wayside.safety.trees.expressions import exponential


@dataclass(frozen=True)
class Mission:
    """A trip or flight on which the classifier is asked `demands` times, and fails at `errors_to_fail`."""

    hours: float
    demands: float
    errors_to_fail: int = 1

    def __post_init__(self) -> None:
        if not (0 <= self.hours < math.inf and 0 < self.demands < math.inf and self.errors_to_fail >= 1):
            raise InputError(
                "a mission needs hours of 0 or more, demands above 0 and at least 1 error to fail"
            )

    def failure_bound(self, error_rate: float) -> float:
        """Markov's inequality: it holds however the errors of one mission depend on each other."""
        return min(1.0, self.demands * error_rate / self.errors_to_fail)


def fuse(
    bound: float, confidence: float, hardware_rate: float, mission: Mission, requirement: float | None = None
) -> dict[str, Any]:
    """`hardware_rate` is per hour. `requirement` is a limit on `bound`, fixed before it was computed."""
    if not (0 <= bound <= 1 and 0 < confidence < 1 and 0 <= hardware_rate < math.inf):
        raise InputError(
            "the bound is from 0 to 1, the confidence between 0 and 1, the hardware rate 0 or more"
        )
    hardware, errors = exponential(hardware_rate, mission.hours), mission.failure_bound(bound)
    result = {
        "component_failure": _either(hardware, errors),
        "confidence": confidence,
        "hardware_failure": hardware,
        "classifier_failure": errors,
        "if_hardware_is_not_independent": min(1.0, hardware + errors),
        "mission": asdict(mission),
        "assumptions": [
            "On average, a mission's demands follow the distribution that the bound was computed on.",
            "Hardware fails at a constant rate, independently of the classifier's errors.",
        ],
    }
    if requirement is None:
        return result
    if not 0 <= requirement <= 1:
        raise InputError(f"the requirement is an error rate from 0 to 1, not {requirement}")
    # The chance that the certificate is wrong counts as a failure, so no confidence is left to state.
    # It is drawn once for a whole fleet: redundant copies of the classifier do not shrink it.
    accepted_and_fails = _either(hardware, _either(1 - confidence, mission.failure_bound(requirement)))
    return result | {"accepted": bound <= requirement, "accepted_and_fails": accepted_and_fails}


def _either(first: float, second: float) -> float:
    return first + (1 - first) * second
