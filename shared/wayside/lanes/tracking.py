"""Lanes that stay steady from one frame of a video to the next."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from wayside.lanes.curves import left_to_right, near_line
from wayside.lanes.ego import Lanes, Side
from wayside.perception.config import Size
from wayside.perception.data.shapes import Points

_POINTS = np.linspace(0, 1, 16)
# In seconds, so that the frame rate does not matter.
_SMOOTHING, _SHOWN_AFTER, _KEPT_FOR, _WARNED_AFTER = 0.08, 0.1, 0.3, 0.1
_FURTHEST_MOVE = 0.04
"""Of the picture's width, square to the line."""


def thinned(curve: Points) -> Points:
    """The same number of points for every curve, at even steps of y."""
    rows = curve[0, 1] + _POINTS * (curve[-1, 1] - curve[0, 1])
    return np.array([np.interp(rows, curve[:, 1], curve[:, 0]), rows]).T


@dataclass
class _Track:
    curve: Points
    seen: float
    """For how long in all."""
    unseen: float = 0.0
    """Since when."""


class LaneTracker:
    """Smooths each line, waits before it shows a new one, and keeps one that is lost for a moment."""

    def __init__(self, rate: float) -> None:
        """`rate` is in frames a second."""
        self._step, self._started = 1 / rate, False
        self._tracks: list[_Track] = []
        self._warning: Side | None = None
        self._leaving_for = 0.0

    def update(self, curves: Sequence[Points], size: Size) -> Lanes:
        self._follow([thinned(curve) for curve in curves], size)
        shown = [track.curve for track in self._tracks if track.seen >= _SHOWN_AFTER]
        lanes = Lanes.of(left_to_right(shown, size.height), size, self._warning)
        self._leaving_for = self._leaving_for + self._step if lanes.departure else 0.0
        self._warning = lanes.departure if self._leaving_for >= _WARNED_AFTER else None
        return replace(lanes, departure=self._warning)

    def _follow(self, curves: list[Points], size: Size) -> None:
        moves, near_halves = [], [(curve[len(curve) // 2].tolist(), curve[-1].tolist()) for curve in curves]
        for old, track in enumerate(self._tracks):
            track.unseen += self._step
            slope, intercept = near_line(track.curve)
            for new, ends in enumerate(near_halves):
                move = max(abs(x - slope * y - intercept) for x, y in ends) / math.hypot(1, slope)
                if move < _FURTHEST_MOVE * size.width:
                    moves.append((move, old, new))
        unclaimed = dict(enumerate(curves))
        for _, old, new in sorted(moves):
            track = self._tracks[old]
            if track.unseen and new in unclaimed:
                share = 1 - math.exp(-track.unseen / _SMOOTHING)
                track.curve = track.curve + share * (unclaimed.pop(new) - track.curve)
                track.seen, track.unseen = track.seen + self._step, 0.0
        # A line is kept no longer than it was seen, so a flicker never adds up to a lane.
        self._tracks = [track for track in self._tracks if track.unseen < min(_KEPT_FOR, track.seen)]
        age = self._step if self._started else _SHOWN_AFTER
        self._tracks += [_Track(curve, age) for curve in unclaimed.values()]
        self._started = True
