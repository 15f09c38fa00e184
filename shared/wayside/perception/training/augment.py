"""Mosaic, affine and colour augmentation, and the batches made of them."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from wayside.perception.config import HEADS, Size
from wayside.perception.data.images import PADDING_GREY, size_of
from wayside.perception.training.cache import Example, FrameCache

_LEAST_VISIBLE_SHARE = 0.25
_SMALLEST_BOX_SIDE = 1.5
_LUMA = np.array([0.299, 0.587, 0.114])


@dataclass(frozen=True)
class View:
    """How frames are shown to the model at one point of training."""

    window: Size
    zoom: float = 1.0
    zoom_spread: float = 0.25
    """Each frame's zoom is multiplied by up to exp(spread) either way."""
    mosaic: float = 0.0
    """The share of pictures that are made of four frames."""
    colour: float = 1.0
    degrees: float = 2.0


@dataclass(frozen=True)
class Batch:
    images: Tensor
    """(batch, height, width, 3) bytes."""
    masks: Tensor
    """(batch, height, width, 2) bytes."""
    boxes: Tensor
    """(count, 6): picture, class, x1, y1, x2, y2."""
    labelled: dict[str, list[int]]
    """For each head with any labels here, the pictures that have them."""


def make_batch(cache: FrameCache, indices: Sequence[int], view: View, random: Generator) -> Batch:
    pictures = [_compose(cache, index, view, random) for index in indices]
    boxes = [
        np.column_stack([np.full(len(picture.classes), row), picture.classes, picture.corners])
        for row, picture in enumerate(pictures)
    ]
    rows = {
        head: [row for row, index in enumerate(indices) if head in cache.frames[index].tasks]
        for head in HEADS
    }
    return Batch(
        torch.from_numpy(np.stack([picture.image for picture in pictures])),
        torch.from_numpy(np.stack([picture.masks for picture in pictures])),
        torch.from_numpy(np.concatenate(boxes, dtype=np.float32)),
        {head: labelled for head, labelled in rows.items() if labelled},
    )


def _compose(cache: FrameCache, index: int, view: View, random: Generator) -> Example:
    if random.random() >= view.mosaic:
        return _crop(cache[index], view.window, view, random)
    width, height = view.window
    x, y = (round(side * random.uniform(0.3, 0.7)) for side in view.window)
    tiles = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
    # Only frames labelled for the same tasks share a picture, or a gap in labels would read as background.
    companions = cache.labelled_for[cache.frames[index].tasks]
    sources = [index, *(companions[pick] for pick in random.integers(len(companions), size=3))]
    image, masks = np.empty((height, width, 3), np.uint8), np.empty((height, width, 2), np.uint8)
    corners, classes = [], []
    for source, (left, top, right, bottom) in zip(sources, tiles, strict=True):
        tile = _crop(cache[source], Size(right - left, bottom - top), view, random)
        image[top:bottom, left:right], masks[top:bottom, left:right] = tile.image, tile.masks
        corners.append(tile.corners + np.array([left, top, left, top], np.float32))
        classes.append(tile.classes)
    return Example(image, masks, np.concatenate(corners), np.concatenate(classes))


def _crop(example: Example, window: Size, view: View, random: Generator) -> Example:
    matrix = _random_affine(size_of(example.image), window, view, random)
    # Boxes measure from a pixel's corner, OpenCV from its centre.
    warp = matrix.copy()
    warp[:, 2] += matrix[:, :2].sum(1) / 2 - 0.5
    image = cv2.warpAffine(example.image, warp, window, borderValue=(PADDING_GREY,) * 3)
    masks = cv2.warpAffine(example.masks, warp, window)
    image = cv2.transform(image, _random_colours(view.colour, random))

    # A box is moved by its centre: the hull of its rotated corners would be too large.
    centres = (example.corners[:, :2] + example.corners[:, 2:]) / 2 @ matrix[:, :2].T + matrix[:, 2]
    sides = (example.corners[:, 2:] - example.corners[:, :2]) * np.linalg.norm(matrix[:, :2], axis=0)
    corners = np.hstack([centres - sides / 2, centres + sides / 2]).clip(0, [*window, *window])
    visible = corners[:, 2:] - corners[:, :2]
    kept = (visible.min(1) >= _SMALLEST_BOX_SIDE) & (visible.prod(1) >= _LEAST_VISIBLE_SHARE * sides.prod(1))
    return Example(
        np.asarray(image), np.asarray(masks), corners[kept].astype(np.float32), example.classes[kept]
    )


def _random_affine(source: Size, window: Size, view: View, random: Generator) -> np.ndarray:
    zoom = view.zoom * np.exp(random.uniform(-1, 1) * view.zoom_spread)
    stretch = np.exp(random.uniform(-1, 1) * view.zoom_spread / 3)
    angle = np.radians(random.uniform(-1, 1) * view.degrees)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = rotation * [zoom * stretch * random.choice([-1, 1]), zoom / stretch]
    slack = np.abs(np.multiply(source, zoom) - window) / 2 + np.multiply(window, 0.04)
    # Windows lean to the lower middle of a frame: the sky teaches little.
    shift = slack * [random.uniform(-1, 1), random.triangular(-1, -0.3, 1)]
    return np.column_stack([linear, np.divide(window, 2) + shift - linear @ np.divide(source, 2)])


def _random_colours(strength: float, random: Generator) -> np.ndarray:
    """Saturation, white balance, contrast and brightness as one 3x4 matrix: one pass over the pixels."""
    saturation, gain, contrast = np.exp(random.uniform(-1, 1, 3) * strength * [0.5, 0.35, 0.2])
    balance = np.exp(random.uniform(-1, 1, 3) * strength * 0.06)
    mixing = saturation * np.eye(3) + (1 - saturation) * _LUMA
    levelled = np.column_stack([contrast * mixing, np.full(3, (1 - contrast) * 80)])
    return np.asarray(levelled * (gain * balance)[:, None])
