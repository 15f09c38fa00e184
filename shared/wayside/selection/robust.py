"""Statistics that a minority cannot move. NaN stands for a value that is not known."""

import numpy as np

from wayside.selection.evidence import Floats

_MAD_TO_DEVIATION = 1.4826


def weighted_median(values: Floats, weights: Floats) -> Floats:
    """Along the last axis. A tie goes to the higher value, so one of two judges condemns nobody."""
    order = np.argsort(-values, axis=-1)
    ranked = np.take_along_axis(values, order, -1)
    below = np.cumsum(np.where(np.isnan(ranked), 0, weights[order]), axis=-1)
    middle = np.argmax(below >= below[..., -1:] / 2, axis=-1)
    return np.take_along_axis(ranked, middle[..., None], -1)[..., 0]


def standardise(values: Floats, usual: Floats, least_spread: float) -> Floats:
    """How many spreads each value lies above the median of `usual`; 0 where either is not known."""
    if not (known := usual[~np.isnan(usual)]).size:
        return np.zeros_like(values)
    centre = np.median(known)
    spread = max(float(_MAD_TO_DEVIATION * np.median(np.abs(known - centre))), least_spread)
    return np.nan_to_num((values - centre) / spread)
