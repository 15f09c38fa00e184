"""The settings of a certification. Apart from the rest so that the command line loads without torch."""

from dataclasses import dataclass
from enum import StrEnum


class Prior(StrEnum):
    DATA_FREE = "data-free"
    LEARNT = "learnt"
    GIVEN = "given"


@dataclass(frozen=True)
class Recipe:
    prior: Prior = Prior.LEARNT
    prior_share: float = 0.5
    prior_steps: int = 8000
    jitter: float = 0.08
    # The prior's std over its weights' root mean square; None leaves it to the kind of prior.
    prior_noise: float | None = None
    # How many priors (networks, seeds, prior settings) were compared on the bound's data.
    priors_tried: int = 1
    steps: int = 3000
    draws: int = 300_000
    delta: float = 0.025
    monte_carlo_delta: float = 0.01
    seed: int = 0
