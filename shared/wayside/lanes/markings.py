"""Lane instances from BDD100K's polylines, which trace edges of paint and say nothing of lanes."""

from collections.abc import Sequence

import numpy as np

from wayside.lanes.curves import FLATTEST_SLOPE
from wayside.lanes.joining import join_lines
from wayside.perception.config import Size
from wayside.perception.data.shapes import Points, centre_lines

_LOWEST = 0.03
"""Of the picture's height. A lower line crosses too few rows to be a curve x(y)."""
_BESIDE, _BEHIND = 0.02, 0.005
"""Of the picture's width, square to the line."""


def lane_lines(edges: Sequence[tuple[str, Points]], size: Size) -> list[Points]:
    """`edges` are those along the road, each with its kind. Kerbs count as lines; crosswalks do not."""
    paired = centre_lines([(kind, points) for kind, points in edges if kind != "crosswalk"], size.width)
    lines = [_by_rows(points) for _, points in paired]
    lines = [
        line
        for line in lines
        if np.ptp(line[:, 1]) >= max(_LOWEST * size.height, np.ptp(line[:, 0]) / FLATTEST_SLOPE)
    ]
    # Edges of unequal length, paint along a kerb, and a line that a car cuts in two are still two lines.
    return join_lines(lines, _BESIDE * size.width, _BEHIND * size.width)


def _by_rows(points: Points) -> Points:
    """From the near end up to where the line turns back, as a kerb does at a corner."""
    rising = points if points[0, 1] > points[-1, 1] else points[::-1]
    rising = rising[rising[:, 1].argmax() :]
    highest = np.minimum.accumulate(rising[:, 1])
    return np.asarray(rising[np.r_[True, highest[1:] < highest[:-1]]][::-1])
