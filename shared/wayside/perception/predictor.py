"""Pictures of any size in, boxes and masks out."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np

from wayside.perception.config import ModelConfig, Size
from wayside.perception.data.frame import Floats
from wayside.perception.data.images import Mask, Pixels, as_picture, letterbox, size_of
from wayside.perception.scoring.boxes import Detections

if TYPE_CHECKING:
    from wayside.perception.model.network import PerceptionModel

Network = Callable[[Pixels], list[Floats]]
"""One padded picture to its corners, scores, drivable logits and lane logits, as a batch of one."""


@dataclass(frozen=True)
class Thresholds:
    score: float = 0.3
    overlap: float = 0.45
    """Of two boxes of a class that overlap more than this, the weaker is dropped."""


DISPLAY = Thresholds()
SCORING = Thresholds(score=0.001, overlap=0.6)
_MOST_CANDIDATES, _MOST_BOXES = 30_000, 300


@dataclass(frozen=True)
class Prediction:
    size: Size
    classes: tuple[str, ...]
    boxes: Detections
    """In the picture's own pixels."""
    drivable_logits: Floats
    lane_logits: Floats
    """Both cover the whole picture, without padding, at the network's resolution."""
    network_seconds: float = 0.0

    @cached_property
    def drivable(self) -> Mask:
        return mask_at(self.drivable_logits, self.size)

    @cached_property
    def lanes(self) -> Mask:
        return mask_at(self.lane_logits, self.size)

    def to_json(self) -> dict[str, Any]:
        """Boxes, and each mask as outlines (holes included) that an even-odd fill draws back."""
        rows = zip(self.boxes.classes, self.boxes.scores.tolist(), self.boxes.corners.tolist(), strict=True)
        boxes = [
            {
                "class": self.classes[index],
                "score": round(score, 4),
                "box": [round(each, 1) for each in corners],
            }
            for index, score, corners in rows
        ]
        masks = {"drivable": _outlines(self.drivable), "lanes": _outlines(self.lanes)}
        return {**self.size._asdict(), "boxes": boxes, **masks}


def mask_at(logits: Floats, size: Size) -> Mask:
    if size_of(logits) == size:
        return logits > 0
    # The empty sky is skipped, down to a row where both grids meet, so that the result is the same.
    step = len(logits) // math.gcd(len(logits), size.height)
    top = max(0, int((logits > 0).argmax()) // logits.shape[1] - 1) // step * step
    mask = np.zeros((size.height, size.width), bool)
    below = mask[top * size.height // len(logits) :]
    np.greater(cv2.resize(logits[top:], size_of(below)), 0, below)
    return mask


def _outlines(mask: Mask) -> list[Any]:
    top = int(mask.argmax()) // mask.shape[1]
    contours, _ = cv2.findContours(
        mask[top:].view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(0, top)
    )
    return [cv2.approxPolyDP(contour, 0.75, closed=True).reshape(-1, 2).tolist() for contour in contours]


class Predictor:
    def __init__(self, config: ModelConfig, network: Network) -> None:
        self.config, self.network = config, network

    @classmethod
    def load(cls, path: Path | str) -> "Predictor":
        """From a safetensors or an ONNX file; the latter needs no torch."""
        path = Path(path)
        if path.suffix.lower() == ".onnx":
            from wayside.perception.onnx_network import load_onnx

            return cls(*load_onnx(path))
        from wayside.perception.model.store import load_model

        return cls.of(load_model(path))

    @classmethod
    def of(cls, model: "PerceptionModel") -> "Predictor":
        """Of the weights as they are now: later training does not reach it."""
        from wayside.perception.model.network import TorchNetwork

        return cls(model.config, TorchNetwork(model))

    def __call__(self, image: Pixels | Path | str, thresholds: Thresholds = DISPLAY) -> Prediction:
        """`image` is a file, or RGB bytes (height, width, 3)."""
        image = as_picture(image)
        padded, (rows, columns) = letterbox(image, self.config.image_size)
        started = time.perf_counter()
        corners, scores, drivable, lanes = (output[0] for output in self.network(padded))
        seconds = time.perf_counter() - started
        size, drivable, lanes = size_of(image), drivable[0, rows, columns], lanes[0, rows, columns]
        found = suppress(corners, scores, thresholds)
        moved = (found.corners - [columns.start, rows.start] * 2) * np.tile(
            np.divide(size, size_of(lanes)), 2
        )
        boxes = Detections(moved.clip(0, [*size, *size]).astype(np.float32), found.scores, found.classes)
        return Prediction(size, self.config.classes, boxes, drivable, lanes, seconds)


def suppress(corners: Floats, scores: Floats, thresholds: Thresholds) -> Detections:
    """Greedy non-maximum suppression within each class."""
    cells, classes = np.nonzero(scores > thresholds.score)
    order = np.argsort(-scores[cells, classes], kind="stable")
    # The first boxes that survive depend only on stronger ones, so the weak tail is tried only if needed.
    for limit in (2 * _MOST_BOXES, 6 * _MOST_BOXES, _MOST_CANDIDATES):
        cell, category = cells[order[:limit]], classes[order[:limit]]
        rectangles = np.hstack([corners[cell, :2], corners[cell, 2:] - corners[cell, :2]], dtype=np.float64)
        candidates = rectangles.tolist(), scores[cell, category].tolist(), category.tolist()
        survivors = cv2.dnn.NMSBoxesBatched(*candidates, 0.0, thresholds.overlap)
        kept = np.asarray(survivors, np.int64)[:_MOST_BOXES]
        if len(kept) == _MOST_BOXES or limit >= len(order):
            break
    return Detections(corners[cell[kept]], scores[cell[kept], category[kept]], category[kept])
