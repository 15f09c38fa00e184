"""A lane line as a curve: (x, y) points from far to near, so y rises. Whole numbers are pixels' centres."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from wayside.perception.config import Size
from wayside.perception.data.images import Pixels
from wayside.perception.data.shapes import Points, stroke

FLATTEST_SLOPE = 12
"""Of dx/dy. A flatter line runs across the road."""


def x_at(curve: Points, rows: ArrayLike) -> Points:
    """NaN beyond the curve's ends."""
    return np.asarray(np.interp(np.asarray(rows), curve[:, 1], curve[:, 0], np.nan, np.nan))


def near_line(curve: Points) -> tuple[float, float]:
    """The slope and the intercept of x = slope * y + intercept, through the nearer half of the curve."""
    (x, y), rows = curve[-1].tolist(), curve[:, 1]
    middle_x, middle_y = curve[rows.searchsorted((rows[0] + y) / 2, "right") - 1].tolist()
    slope = (x - middle_x) / max(y - middle_y, 1e-9)
    return slope, x - slope * y


def left_to_right(curves: Sequence[Points], height: int) -> list[Points]:
    """By where each would meet the picture's lower edge."""

    def foot(curve: Points) -> float:
        slope, intercept = near_line(curve)
        return slope * height + intercept

    return sorted(curves, key=foot)


def rescaled(curve: Points, source: Size, target: Size) -> Points:
    return np.asarray((curve + 0.5) * np.divide(target, source) - 0.5)


def instance_map(curves: Sequence[Points], size: Size, thickness: int) -> Pixels:
    """0 off the lines, else the line's number in `curves`, from 1."""
    labels = np.zeros((size.height, size.width), np.uint8)
    for number, curve in enumerate(curves, 1):
        stroke(labels, curve, number, thickness)
    return labels
