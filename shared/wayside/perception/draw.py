"""Labels and predictions drawn on pictures."""

from collections.abc import Sequence

import cv2
import numpy as np

from wayside.perception.config import Size
from wayside.perception.data.frame import Floats, Sample
from wayside.perception.data.images import Mask, Pixels, letterbox
from wayside.perception.predictor import Prediction

_DRIVABLE, _LANE, _BOX, _TEXT = (40, 220, 120), (255, 60, 150), (255, 210, 40), (20, 20, 20)
_TINT = np.column_stack([0.65 * np.eye(3), 0.35 * np.array(_DRIVABLE)])
_FONT = cv2.FONT_HERSHEY_SIMPLEX
TILE = Size(640, 360)


def draw_prediction(image: Pixels, prediction: Prediction) -> Pixels:
    found, named = prediction.boxes, len(prediction.classes) > 1
    captions = [
        f"{prediction.classes[index]} {score:.2f}" if named else f"{score:.2f}"
        for index, score in zip(found.classes, found.scores, strict=True)
    ]
    return _draw(image, prediction.drivable, prediction.lanes, found.corners, captions)


def draw_labels(sample: Sample) -> Pixels:
    corners, captions = (
        (sample.boxes.corners, sample.boxes.categories)
        if sample.boxes
        else (np.zeros((0, 4), np.float32), ())
    )
    return _draw(sample.image, sample.drivable, sample.lanes, corners, captions)


def _draw(
    image: Pixels, drivable: Mask | None, lanes: Mask | None, corners: Floats, captions: Sequence[str]
) -> Pixels:
    canvas = image.copy()
    if drivable is not None and drivable.any():
        rows = slice(drivable.argmax() // drivable.shape[1], None)
        cv2.copyTo(cv2.transform(canvas[rows], _TINT), drivable[rows].view(np.uint8), canvas[rows])
    if lanes is not None:
        # As three-byte items, which NumPy places several times faster than rows of three.
        canvas.reshape(-1).view("V3")[np.flatnonzero(lanes)] = bytes(_LANE)
    scale = max(image.shape) / TILE.width
    for (left, top, right, bottom), text in zip(corners.round().astype(int).tolist(), captions, strict=True):
        cv2.rectangle(canvas, (left, top), (right, bottom), _BOX, max(1, round(1.5 * scale)))
        if right - left > 20 * scale:
            caption(canvas, text, left, top, scale)
    return canvas


def caption(canvas: Pixels, text: str, left: int, bottom: int, scale: float) -> None:
    size, weight, margin = 0.36 * scale, max(1, round(scale)), max(1, round(2 * scale))
    (width, height), _ = cv2.getTextSize(text, _FONT, size, weight)
    bottom = max(bottom, height + 2 * margin)
    cv2.rectangle(
        canvas, (left, bottom - height - 2 * margin), (left + width + 2 * margin, bottom), _BOX, cv2.FILLED
    )
    cv2.putText(canvas, text, (left + margin, bottom - margin), _FONT, size, _TEXT, weight, cv2.LINE_AA)


def contact_sheet(pictures: Sequence[tuple[str, Pixels]], columns: int = 3) -> Pixels:
    """Titled pictures of any sizes, in a grid."""
    columns = min(columns, len(pictures))
    sheet = np.zeros((-(-len(pictures) // columns) * TILE.height, columns * TILE.width, 3), np.uint8)
    for index, (title, picture) in enumerate(pictures):
        tile, _ = letterbox(picture, TILE)
        caption(tile, title, 0, 0, 1.4)
        top, left = index // columns * TILE.height, index % columns * TILE.width
        sheet[top : top + TILE.height, left : left + TILE.width] = tile
    return sheet
