"""A vehicle's reputation: the mean of a beta distribution whose evidence fades."""

from dataclasses import dataclass

_FADING = 0.95
_OFFENCE_WEIGHT = 3.0
"""An offence outweighs several good rounds, so a vehicle recovers more slowly than it fell."""

NEUTRAL = 0.5
TRUSTED = 0.7
"""The least reputation of a judge. A newcomer needs two clean rounds to reach it."""


@dataclass(frozen=True)
class Standing:
    good: float = 0.0
    bad: float = 0.0

    @property
    def reputation(self) -> float:
        """From 0 to 1; a newcomer has 0.5."""
        return (self.good + 1) / (self.good + self.bad + 2)

    @property
    def is_distrusted(self) -> bool:
        """Then even a plausible update is left out. It is still scored, so the vehicle can recover.

        One offence is never enough, since it may be chance.
        """
        return self.reputation < NEUTRAL and self.bad > _OFFENCE_WEIGHT

    def after(self, blame: float) -> "Standing":
        """`blame` is from 0, a clean round, to 1, an offence; weak evidence lies between, and adds up.

        Only for a round in which the vehicle was judged: being offline or slow changes nothing.
        """
        return Standing(_FADING * self.good + 1 - blame, _FADING * self.bad + _OFFENCE_WEIGHT * blame)
