"""Curves that are one line on the road, side by side or one behind the other, made into one."""

import math
from collections.abc import Sequence

import numpy as np

from wayside.lanes.curves import x_at
from wayside.perception.data.shapes import Points

_LONGEST_GAP = 2.0
"""In lengths of the shorter curve."""


def join_lines(curves: Sequence[Points], beside: float, behind: float, degrees: float = 25) -> list[Points]:
    """Curves join if they run within `beside` of each other, or continue each other to within `behind`.

    Their directions may differ by `degrees`.
    """
    if len(curves) < 2:
        return list(curves)
    waiting = sorted(curves, key=_height)
    done: list[tuple[Points, float]] = []
    while waiting:
        curve = waiting.pop()
        angle = _angle(curve)
        for index, (other, other_angle) in enumerate(done):
            if (
                abs(angle - other_angle) < degrees
                and (whole := _join(curve, other, beside, behind)) is not None
            ):
                del done[index]
                waiting.append(whole)
                break
        else:
            done.append((curve, angle))
    return [curve for curve, _ in done]


def _height(curve: Points) -> float:
    return float(curve[-1, 1] - curve[0, 1])


def _angle(curve: Points) -> float:
    return math.degrees(math.atan2(curve[-1, 0] - curve[0, 0], _height(curve)))


def _join(first: Points, second: Points, beside: float, behind: float) -> Points | None:
    far, near = (first, second) if first[0, 1] < second[0, 1] else (second, first)
    top, bottom = near[0, 1], min(far[-1, 1], near[-1, 1])
    if bottom - top <= min(_height(far), _height(near)) / 2:
        if top - bottom > _LONGEST_GAP * min(_height(far), _height(near)) or _bend(far, near) >= behind:
            return None
        return np.vstack([far[far[:, 1] < top], near])
    rows = np.array([top, (top + bottom) / 2, bottom])
    places = x_at(far, rows)
    apart = np.abs(places - x_at(near, rows)).sum() / len(rows)
    return (
        _mean(far, near) if apart < beside * math.hypot(1, (places[2] - places[0]) / (bottom - top)) else None
    )


def _bend(far: Points, near: Points) -> float:
    """How far the two facing ends lie from the straight line between the curves' middles."""
    (x, y), (end_x, end_y) = (_middle(curve) for curve in (far, near))
    across, down = end_x - x, end_y - y
    misses = (abs((end[0] - x) * down - (end[1] - y) * across) for end in (far[-1], near[0]))
    return float(max(misses) / max(math.hypot(across, down), 1e-9))


def _middle(curve: Points) -> tuple[float, float]:
    row = (curve[0, 1] + curve[-1, 1]) / 2
    return float(x_at(curve, row)), row


def _mean(far: Points, near: Points) -> Points:
    """Weighted by length. Where only one runs, it keeps its last shift, so that there is no step."""
    rows = np.union1d(far[:, 1], near[:, 1])
    first, second = x_at(far, rows), x_at(near, rows)
    shared = ~np.isnan(second - first)
    gap = np.interp(rows, rows[shared], (second - first)[shared])
    share = _height(near) ** 2 / (_height(far) ** 2 + _height(near) ** 2)
    return np.column_stack([np.where(np.isnan(first), second - (1 - share) * gap, first + share * gap), rows])
