"""The lane that the vehicle is in, its place there, and whether it is leaving.

On a flat road, a line's slope dx/dy in the picture is its distance to the camera's right divided by the
camera's height, whatever the focal length or heading. So ratios of slopes need no calibration.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal

from wayside.lanes.curves import near_line
from wayside.perception.config import Size
from wayside.perception.data.shapes import Points

Side = Literal["left", "right"]

_WARN_FROM = 0.25
"""In lane widths: where the wheels of a car 1.8 m wide reach the line of a 3.6 m lane."""
_WARN_UNTIL = 0.2
_NARROWEST, _WIDEST = 1.2, 4.0
"""A lane's width, in camera heights. A wider one is two lanes whose middle line was missed."""


@dataclass(frozen=True)
class EgoLane:
    left: int
    right: int
    """Its two lines, as indices into the curves."""
    offset: float
    """Of the camera from the lane's centre, in lane widths; positive to the right."""


@dataclass(frozen=True)
class Lanes:
    curves: list[Points]
    """From left to right."""
    ego: EgoLane | None
    departure: Side | None

    @classmethod
    def of(cls, curves: list[Points], size: Size, warning: Side | None = None) -> "Lanes":
        """`warning` is the last frame's. It ends nearer the centre than it began, so it cannot flicker."""
        ego = ego_lane(curves, size)
        if ego is None or abs(ego.offset) <= (_WARN_UNTIL if warning else _WARN_FROM):
            return cls(curves, ego, None)
        return cls(curves, ego, "right" if ego.offset > 0 else "left")

    def to_json(self) -> dict[str, Any]:
        ego = self.ego and {
            "left": self.ego.left,
            "right": self.ego.right,
            "offset": round(self.ego.offset, 3),
        }
        curves = [curve.round(1).tolist() for curve in self.curves]
        return {
            "lane_curves": curves,
            "lane_count": len(curves),
            "ego_lane": ego,
            "departure": self.departure,
        }


def ego_lane(curves: Sequence[Points], size: Size) -> EgoLane | None:
    """The narrowest pair of lines, one on each side, that is as wide as a lane and meets in the picture."""
    lines, pairs = list(enumerate(map(near_line, curves))), []
    for (left, (left_slope, left_start)), (right, (right_slope, right_start)) in product(lines, lines):
        width = right_slope - left_slope
        if left_slope < 0 <= right_slope and _NARROWEST <= width <= _WIDEST:
            horizon = (left_start - right_start) / width
            if 0 < horizon < size.height and 0 < left_start + left_slope * horizon < size.width:
                pairs.append((width, left, right, -(left_slope + right_slope) / 2 / width))
    return EgoLane(*min(pairs)[1:]) if pairs else None
