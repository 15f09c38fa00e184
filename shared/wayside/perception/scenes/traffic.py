"""Cars and trucks, seen from behind."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from wayside.perception.data.frame import Floats
from wayside.perception.data.images import Pixels
from wayside.perception.data.shapes import Points, fill
from wayside.perception.scenes.road import SIZE, Road
from wayside.perception.scoring.boxes import areas, intersections

_PAINTS = np.array(
    [
        (228, 228, 230),
        (170, 174, 182),
        (38, 40, 46),
        (176, 36, 36),
        (36, 72, 156),
        (222, 178, 48),
        (44, 110, 84),
    ]
)
_GLASS, _RUBBER = (44, 58, 74), (20, 20, 22)
_MOST_HIDDEN_SHARE = 0.45


@dataclass(frozen=True)
class Vehicle:
    road: Road
    category: str
    side: float
    ahead: float
    extent: tuple[float, float, float]
    """Width, height and length."""
    paint: Points

    def at(self, across: ArrayLike, up: ArrayLike, along: ArrayLike = 0.0) -> Points:
        """Pixels of places on the vehicle: `across` from -1 to 1, `up` and `along` from 0 to 1."""
        width, height, length = self.extent
        side, ahead = self.side + np.multiply(across, width / 2), self.ahead + np.multiply(along, length)
        return self.road.project(side, ahead, np.multiply(up, height))

    def rear(self, left: float, right: float, low: float, high: float, along: float = 0.0) -> Points:
        return self.at([left, right, right, left], [low, low, high, high], along)

    @property
    def lamps(self) -> list[Points]:
        low = 0.45 if self.category == "car" else 0.17
        return [self.rear(0.55 * hand, 0.95 * hand, low, low + 0.16 / self.extent[1]) for hand in (-1, 1)]

    @cached_property
    def panels(self) -> list[tuple[Points, ArrayLike]]:
        """Outlines with their colours, from the furthest to the nearest."""
        hand = -1 if self.at(0, 0, 1)[0] < self.at(0, 0, 0)[0] else 1
        wheels = [self.rear(0.66 * each, 0.98 * each, 0, 0.3, far) for far in (0.8, 0.05) for each in (-1, 1)]
        panels: list[tuple[Points, ArrayLike]] = [(wheel, _RUBBER) for wheel in wheels]
        waist = 0.62 if self.category == "car" else 1.0
        panels += [
            (self.at([-1, 1, 1, -1], waist, [0, 0, 1, 1]), self.paint * 0.9),
            (self.at(hand, [0.14, 0.14, waist, waist], [0, 1, 1, 0]), self.paint * 0.72),
        ]
        if self.category == "car":
            flank = self.at(
                np.multiply(hand, [1, 1, 0.76, 0.76]), [waist, waist, 1, 1], [0, 0.75, 0.55, 0.12]
            )
            panels += [
                (flank, _GLASS),
                (self.at([-0.76, 0.76, 0.76, -0.76], 1, [0.12, 0.12, 0.55, 0.55]), self.paint),
                (self.at([-1, 1, 0.76, -0.76], [waist, waist, 1, 1], [0, 0, 0.12, 0.12]), self.paint * 0.92),
                (self.at([-0.82, 0.82, 0.66, -0.66], [0.67, 0.67, 0.94, 0.94], [0, 0, 0.1, 0.1]), _GLASS),
            ]
        panels.append((self.rear(-1, 1, 0.14, waist), self.paint))
        if self.category == "car":
            panels += [
                (self.rear(-1, 1, 0.14, 0.27), self.paint * 0.4),
                (self.rear(-0.25, 0.25, 0.33, 0.42), (225,) * 3),
            ]
        else:
            panels += [
                (self.rear(-0.01, 0.01, 0.25, 1), self.paint * 0.6),
                (self.rear(-1, 1, 0.12, 0.25), (48,) * 3),
            ]
        return panels + [(lamp, (214, 30, 26)) for lamp in self.lamps]

    @cached_property
    def corners(self) -> Floats:
        """(1, 4), not cut to the picture."""
        points = np.vstack([outline for outline, _ in self.panels]) + 0.5
        return np.array([[*points.min(0), *points.max(0)]], np.float32)

    def draw(self, canvas: Pixels, silhouettes: Pixels) -> None:
        fill(canvas, self.at([-1.08, 1.08, 1.08, -1.08], 0, [-0.04, -0.04, 1, 1]), (34, 35, 38))
        for outline, colour in self.panels:
            fill(canvas, outline, colour)
            fill(silhouettes, outline, 1)


def place_vehicles(road: Road, random: Generator) -> list[Vehicle]:
    """From the nearest to the furthest. Each is mostly in sight, so that every box label is fair."""
    placed: list[Vehicle] = []
    picture = np.array([[0, 0, *SIZE]], np.float32)
    for ahead in np.sort(np.exp(random.uniform(np.log(7), np.log(42), random.integers(2, 8)))):
        lane = random.integers(len(road.edges) - 1)
        side = road.edges[lane : lane + 2].mean() + random.uniform(-0.3, 0.3)
        category, usual = ("truck", (2.4, 3.0, 7.0)) if random.random() < 0.18 else ("car", (1.8, 1.45, 4.2))
        width, height, length = usual * random.uniform(0.92, 1.1, 3)
        paint = random.choice(_PAINTS) * random.uniform(0.85, 1.1)
        vehicle = Vehicle(road, category, side, ahead, (width, height, length), paint)
        if any(
            abs(other.side - side) < 2.5 and ahead < other.ahead + other.extent[2] + 2 for other in placed
        ):
            continue
        hidden = sum(intersections(vehicle.corners, other.corners).item() for other in placed)
        in_sight = intersections(vehicle.corners, picture).item() - hidden
        if in_sight >= (1 - _MOST_HIDDEN_SHARE) * areas(vehicle.corners).item():
            placed.append(vehicle)
    return placed
