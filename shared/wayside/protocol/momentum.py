"""From the cohort's mean update to the next global model."""

import numpy as np

from wayside.checkpoint import Tensors
from wayside.protocol.fleet import Fleet
from wayside.protocol.layout import apply_update, without_statistics
from wayside.sharing.fixed_point import Reals


def next_model(fleet: Fleet, model: Tensors, mean: Reals, last_step: Reals | None) -> Tensors:
    """Heavy-ball momentum. Its only memory is the last two models, so nothing more has to be stored."""
    if fleet.policy.momentum and last_step is not None:
        mean = mean + without_statistics(fleet.segments, np.float32(fleet.policy.momentum) * last_step)
    return apply_update(fleet.segments, model, mean)
