"""A flat, curving road as a pinhole camera sees it. Distances are in metres."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from wayside.perception.config import Size
from wayside.perception.data.shapes import Points

SIZE = Size(640, 360)
NEAREST = 2.0


@dataclass(frozen=True)
class Road:
    edges: Points
    """The sideways place of each lane line, from left to right, with the camera at 0."""
    heading: float
    curvature: float
    horizon: float
    camera_height: float
    focal_length: float = 520.0

    @classmethod
    def random(cls, random: Generator) -> "Road":
        lanes = random.integers(2, 5)
        camera = random.integers(lanes) + 0.5 + random.uniform(-0.2, 0.2)
        return cls(
            edges=(np.arange(lanes + 1, dtype=np.float64) - camera) * random.uniform(3.2, 3.8),
            heading=random.uniform(-0.07, 0.07),
            curvature=random.uniform(-0.004, 0.004),
            horizon=SIZE.height * random.uniform(0.38, 0.5),
            camera_height=random.uniform(1.5, 2.0),
        )

    def project(self, side: ArrayLike, ahead: ArrayLike, up: ArrayLike = 0.0) -> Points:
        """Places measured across and along the road, and above it, to pixels (..., 2)."""
        side, ahead, up = np.broadcast_arrays(side, ahead, up)
        scale = self.focal_length / ahead
        across = side + self.heading * ahead + self.curvature * ahead**2 / 2
        return np.stack(
            [SIZE.width / 2 + across * scale, self.horizon + (self.camera_height - up) * scale], -1
        )

    def line(self, side: float, near: float, far: float, points: int = 32) -> Points:
        return self.project(side, np.geomspace(near, far, points))

    def strip(self, left: float, right: float, near: float, far: float, points: int = 32) -> Points:
        return np.vstack([self.line(left, near, far, points), self.line(right, near, far, points)[::-1]])
