"""A vehicle's reputation: the mean of a beta distribution whose evidence fades."""

from dataclasses import dataclass

_FADING = 0.95
_OFFENCE_WEIGHT = 3.0
"""An offence outweighs several good rounds, so a vehicle recovers more slowly than it fell."""


@dataclass(frozen=True)
class Standing:
    good: float = 0.0
    bad: float = 0.0

    @property
    def reputation(self) -> float:
        """From 0 to 1; a newcomer has 0.5."""
        return (self.good + 1) / (self.good + self.bad + 2)

    def after(self, *, offended: bool) -> "Standing":
        """Only for a round in which the vehicle was judged: being offline or slow changes nothing."""
        return Standing(_FADING * self.good + (not offended), _FADING * self.bad + _OFFENCE_WEIGHT * offended)
