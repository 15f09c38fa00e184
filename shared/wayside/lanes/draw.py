"""Lane curves, the ego lane and the departure warning, drawn on a picture."""

import cv2
import numpy as np

from wayside.lanes.ego import Lanes
from wayside.perception.data.images import Pixels
from wayside.perception.draw import TILE, caption

_EGO, _OTHER, _CROSSED = (40, 200, 255), (255, 255, 255), (255, 40, 30)


def draw_lanes(canvas: Pixels, lanes: Lanes) -> Pixels:
    """In place."""
    scale, ego = max(canvas.shape) / TILE.width, lanes.ego
    colours, text = [_OTHER] * len(lanes.curves), f"lane lines: {len(lanes.curves)}"
    if ego:
        colours[ego.left] = colours[ego.right] = _EGO
        text += f"   offset: {ego.offset:+.2f} lanes"
        if lanes.departure:
            colours[getattr(ego, lanes.departure)] = _CROSSED
            text += f"   LEAVING TO THE {lanes.departure.upper()}"
    for curve, colour in zip(lanes.curves, colours, strict=True):
        cv2.polylines(canvas, [curve.round().astype(np.int32)], False, colour, max(1, round(2 * scale)))
    caption(canvas, text, 0, len(canvas), 1.3 * scale)
    return canvas
