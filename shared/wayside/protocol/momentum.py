"""From the cohort's mean update to the next global model."""

import numpy as np

from wayside.checkpoint import Tensors
from wayside.protocol.fleet import Fleet
from wayside.protocol.layout import apply_update, without_statistics
from wayside.sharing.fixed_point import Reals


def next_model(fleet: Fleet, model: Tensors, mean: Reals, last_step: Reals | None) -> Tensors:
    """Nesterov's momentum with the last step as its velocity, so that only the models have to be stored."""
    if momentum := np.float32(fleet.policy.momentum):
        velocity = mean if last_step is None else mean + momentum * last_step
        mean = mean + without_statistics(fleet.segments, momentum * velocity)
    return apply_update(fleet.segments, model, mean)
