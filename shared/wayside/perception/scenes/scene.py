"""One whole scene: landscape, traffic, light and weather, with its labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from wayside.perception.config import HEADS
from wayside.perception.data.frame import Boxes, Frame, Sample
from wayside.perception.data.images import Pixels
from wayside.perception.data.shapes import Points, fill, stroke
from wayside.perception.scenes.landscape import paint_landscape
from wayside.perception.scenes.road import NEAREST, SIZE, Road
from wayside.perception.scenes.traffic import Vehicle, place_vehicles

CONDITIONS = ("day", "night", "rain")
VAL_SCENES = 24
"""How many a fleet and `wayside eval` both score when they have no data."""
_LABELLED_UP_TO_METRES = 45.0
_LANE_THICKNESS = 4
_GRAIN = np.random.default_rng(0).integers(0, 9, (2 * SIZE.height, SIZE.width, 1), np.uint8).repeat(3, axis=2)


@dataclass(frozen=True, kw_only=True)
class Scene(Sample):
    lane_instances: Pixels
    """0 off the lane lines, else the line's number from the left, from 1."""
    lane_curves: list[Points]
    """Each line's (x, y) points from near to far, behind vehicles and beyond the picture's edges too."""


def render_scene(seed: Sequence[int], condition: str) -> Scene:
    random = np.random.default_rng(seed)
    road = Road.random(random)
    image = paint_landscape(road, condition == "rain", random)
    silhouettes, drivable, instances = np.zeros((3, SIZE.height, SIZE.width), np.uint8)
    vehicles = place_vehicles(road, random)
    for vehicle in reversed(vehicles):
        vehicle.draw(image, silhouettes)
    if condition == "night":
        image = _at_night(image, road, vehicles, random)
    elif condition == "rain":
        image = _in_rain(image, random)
    first_row = random.integers(SIZE.height)
    cv2.add(image, _GRAIN[first_row : first_row + SIZE.height], image)

    fill(drivable, road.strip(road.edges[0], road.edges[-1], NEAREST, _LABELLED_UP_TO_METRES), 1)
    curves = [road.line(side, NEAREST, _LABELLED_UP_TO_METRES) for side in road.edges]
    for number, curve in enumerate(curves, 1):
        stroke(instances, curve, number, _LANE_THICKNESS)
    instances *= 1 - silhouettes
    boxes = Boxes.of([(each.category, each.corners[0].clip(0, [*SIZE, *SIZE]).tolist()) for each in vehicles])
    return Scene(
        image, boxes, drivable > silhouettes, instances > 0, lane_instances=instances, lane_curves=curves
    )


def _at_night(image: Pixels, road: Road, vehicles: Sequence[Vehicle], random: Generator) -> Pixels:
    y, x = np.mgrid[0 : SIZE.height : 10, 0 : SIZE.width : 10]
    depth = ((y - road.horizon + 25) / (SIZE.height - road.horizon)).clip(1e-3)
    beam = np.exp(-(((x - SIZE.width / 2) / (70 + 330 * depth)) ** 2)) * depth**0.4
    light = np.multiply((0.8, 0.9, 1.3), random.uniform(0.16, 0.3)) + beam[..., None] * (0.7, 0.64, 0.45)
    lit = cv2.multiply(image, cv2.resize((light.clip(0, 1) * 255).astype(np.uint8), SIZE), scale=1 / 255)
    lamps = np.zeros_like(image)
    for vehicle in reversed(vehicles):
        for outline, _ in vehicle.panels:
            fill(lamps, outline, (0, 0, 0))
        for lamp in vehicle.lamps:
            fill(lamps, lamp, (255, 60, 40))
    return np.asarray(cv2.addWeighted(cv2.add(lit, lamps), 1, cv2.blur(lamps, (13, 11)), 1.2, 0))


def _in_rain(image: Pixels, random: Generator) -> Pixels:
    starts = random.uniform((0, 0), SIZE, (260, 2))
    ends = starts + np.multiply((random.uniform(-0.3, 0.3), 1), random.uniform(8, 24, (len(starts), 1)))
    streaked = image.copy()
    cv2.polylines(streaked, list(np.stack([starts, ends], 1).astype(np.int32)), False, (225, 228, 235))
    haze = random.uniform(0.15, 0.35)
    return np.asarray(cv2.blur(cv2.addWeighted(image, 0.7 - haze, streaked, 0.25, 140 * haze), (2, 2)))


class GeneratedFrame(Frame):
    def __init__(self, seed: Sequence[int], condition: str) -> None:
        self.seed, self.condition = seed, condition
        self.name = "-".join(["scene", *map(str, seed)])
        self.attributes = {
            "timeofday": "night" if condition == "night" else "daytime",
            "weather": "rainy" if condition == "rain" else "clear",
        }

    @property
    def tasks(self) -> tuple[str, ...]:
        return HEADS

    def load(self) -> Scene:
        return render_scene(self.seed, self.condition)


def generated_frames(
    split: str, count: int, seed: int = 0, part: int = 0, conditions: Sequence[str] = CONDITIONS
) -> list[GeneratedFrame]:
    """Scenes that take `conditions` in turn. No train scene is ever a val scene, or another part's."""
    stream = ("train", "val").index(split), seed % 2**32, part
    return [GeneratedFrame((*stream, index), conditions[index % len(conditions)]) for index in range(count)]
