"""Sky, hills, buildings, trees, and the road with its paint."""

import cv2
import numpy as np
from numpy.random import Generator

from wayside.perception.data.images import Pixels
from wayside.perception.data.shapes import fill
from wayside.perception.scenes.road import NEAREST, SIZE, Road

_ROAD_END = 220.0
_VERGES = np.array([(86, 125, 62), (112, 132, 70), (150, 138, 96), (70, 108, 66)])
_WHITE, _YELLOW = (232, 232, 226), (226, 188, 66)
_CIRCLE = np.column_stack([wave(np.linspace(0, 2 * np.pi, 14)) for wave in (np.cos, np.sin)])


def paint_landscape(road: Road, overcast: bool, random: Generator) -> Pixels:
    verge = random.choice(_VERGES) * random.uniform(0.85, 1.1)
    canvas = _sky_and_ground(road, verge, overcast, random)
    for height, haze in ((42, 0.65), (20, 0.35)):
        x = np.linspace(0, SIZE.width, 40)
        ridge = sum(np.sin(x / random.uniform(25, 130) + random.uniform(0, 7)) for _ in range(3)) / 6 + 0.5
        outline = np.column_stack([np.r_[0, x, SIZE.width], road.horizon + 2 - np.r_[0, ridge * height, 0]])
        fill(canvas, outline, verge * (1 - haze) + np.multiply((150, 170, 195), haze))
    _paint_road(canvas, road, random)
    for ahead in np.sort(random.uniform(12, 130, random.integers(8, 22)))[::-1]:
        outward = random.choice([-1, 1])
        side = road.edges[0 if outward < 0 else -1] + outward * random.uniform(4, 16)
        if random.random() < 0.25:
            _paint_building(canvas, road, side + outward * 8, ahead + 15, random)
        else:
            _paint_tree(canvas, road, side, ahead, random)
    return canvas


def _sky_and_ground(road: Road, verge: np.ndarray, overcast: bool, random: Generator) -> Pixels:
    zenith = np.multiply((128, 136, 148) if overcast else (72, 132, 214), random.uniform(0.85, 1.15))
    skyline = (184, 190, 196) if overcast else (204, 222, 238)
    # Painted small and enlarged, which turns random cells into soft clouds and patches of grass.
    rows = np.linspace(0, SIZE.height, 18)[:, None, None]
    patches = random.normal(size=(18, 16, 1))
    sky = zenith + (skyline - zenith) * (rows / road.horizon).clip(0, 1)
    sky = sky + (245 - sky) * (patches * 0.3).clip(0, 0.7)
    canvas, ground = (
        np.asarray(cv2.resize(layer.clip(0, 255).astype(np.uint8), SIZE, interpolation=cv2.INTER_CUBIC))
        for layer in (sky, verge * (1 + 0.05 * patches))
    )
    canvas[int(road.horizon) :] = ground[int(road.horizon) :]
    return canvas


def _paint_road(canvas: Pixels, road: Road, random: Generator) -> None:
    left, right = road.edges[[0, -1]]
    asphalt = random.uniform(62, 112) + np.array([0.0, 1.0, 5.0])
    fill(canvas, road.strip(left - 1.5, right + 1.5, NEAREST, _ROAD_END), asphalt * 0.5 + (88, 82, 68))
    fill(canvas, road.strip(left - 0.7, right + 0.7, NEAREST, _ROAD_END), asphalt)
    for centre in (road.edges[:-1] + road.edges[1:]) / 2:
        for track in (centre - 0.8, centre + 0.8):
            fill(canvas, road.strip(track - 0.25, track + 0.25, NEAREST, 90, 16), asphalt * 0.95)
    for side in road.edges:
        paint = _YELLOW if side == left and random.random() < 0.5 else _WHITE
        colour = asphalt + (paint - asphalt) * random.uniform(0.7, 1)
        if side in (left, right) or random.random() < 0.15:
            fill(canvas, road.strip(side - 0.07, side + 0.07, NEAREST, 110), colour)
        else:
            for start in np.arange(NEAREST + random.uniform(0, 3), 80, 7):
                fill(canvas, road.strip(side - 0.07, side + 0.07, start, start + 3.5, 2), colour)


def _paint_tree(canvas: Pixels, road: Road, side: float, ahead: float, random: Generator) -> None:
    height = random.uniform(3, 6)
    trunk = road.project(side + np.array([-0.2, 0.2, 0.15, -0.15]), ahead, [0, 0, height, height])
    fill(canvas, trunk, (78, 60, 44))
    leaves = np.multiply((52, 96, 50), random.uniform(0.7, 1.2))
    for light in (0.8, 1.0, 1.2):
        blob = _CIRCLE * height * random.uniform(0.5, 0.6) / (light + 0.4) + random.uniform(-0.8, 0.8, 2)
        fill(canvas, road.project(side + blob[:, 0], ahead, height + blob[:, 1]), leaves * light)


def _paint_building(canvas: Pixels, road: Road, side: float, ahead: float, random: Generator) -> None:
    def panel(left: float, right: float, low: float, high: float, colour: np.ndarray) -> None:
        fill(canvas, road.project([left, right, right, left], ahead, [low, low, high, high]), colour)

    wall, floors = (
        random.uniform(120, 200) + random.uniform(-1, 1) * np.array([18, 0, -18]),
        random.integers(2, 6),
    )
    panel(side - 5, side + 5, 0, 3 * floors + 0.5, wall)
    for floor in range(floors):
        for window in side + np.array([-3.8, -0.8, 2.2]):
            panel(window, window + 1.6, 3 * floor + 1.2, 3 * floor + 2.6, wall * (0.4, 0.45, 0.55))
