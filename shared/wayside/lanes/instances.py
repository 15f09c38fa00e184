"""From a network's maps to separate lane curves. Both DSNet and the three-task model come through here."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from wayside.lanes.config import COLOUR_DISTANCE
from wayside.lanes.curves import FLATTEST_SLOPE, left_to_right, rescaled
from wayside.lanes.edges import Gradients, neighbourhood_and
from wayside.lanes.fitting import fit_curves
from wayside.lanes.joining import join_lines
from wayside.lanes.mean_shift import mean_shift
from wayside.perception.config import Size
from wayside.perception.data.frame import Floats, Indices
from wayside.perception.data.images import Mask, size_of
from wayside.perception.data.shapes import Points

MOST_LANES = 8
_MOST_PIXELS = 0.1
"""Of the map's width squared. Only an untrained network marks more, and then its surest pixels are kept."""
_HALVED_FROM, _SKY_MARGIN = 640, 8
_ANGLE_SCALE, _PLACE_SCALE = 4.0, 10.0
"""They put the lines of a mask about as far apart as a network's colours."""
# Shares of the map's width.
_BESIDE, _BEHIND_IN_A_CLUSTER, _ACROSS_CLUSTERS = 0.02, 0.04, 0.006
_LARGEST_SPOT, _SHORTEST_LANE, _DIRECTION_WINDOW = 0.03, 0.06, 0.035


@dataclass(frozen=True)
class PostProcessing:
    threshold: float = 0.4
    """The least probability of a lane pixel."""
    k: int | None = 2
    """The reach of the neighbourhood AND, in the map's pixels. None leaves the step out."""
    bandwidth: float | None = COLOUR_DISTANCE / 2
    """Of mean-shift. With None, each connected patch of pixels is an instance."""


USUAL = PostProcessing()


def find_lanes(
    logits: Floats, colours: Floats | None, size: Size, steps: PostProcessing = USUAL
) -> list[Points]:
    """Curves from left to right, in the pixels of a picture of `size` that the maps cover.

    `logits` is (height, width), and `colours` (height, width, channels). Without colours, pixels are
    clustered by the straight line that runs through them.
    """
    small = size_of(logits)
    # The rows above the first likely pixel are sky, and half the work.
    likely = logits > math.log(steps.threshold / (1 - steps.threshold))
    top = max(0, int(likely.argmax()) // small.width - _SKY_MARGIN)
    grey = grey_image(logits[top:])
    gradients = Gradients.of(grey)
    below_top, patches = lane_pixels(grey, gradients, steps)
    pixels = below_top + top * small.width
    if not len(pixels):
        return []
    if steps.bandwidth is None:
        clusters = patches
    elif colours is None:
        clusters = mean_shift(_lines_through(below_top, gradients, small.height / 2 - top), steps.bandwidth)
    else:
        clusters = mean_shift(colours.reshape(logits.size, -1)[pixels], steps.bandwidth)
    fitted = fit_curves(pixels, grey.ravel()[below_top].astype(np.float64), clusters, small)
    beside, behind, across = (
        share * small.width for share in (_BESIDE, _BEHIND_IN_A_CLUSTER, _ACROSS_CLUSTERS)
    )
    pieces = [curve for own in fitted for curve in join_lines(own, beside, behind, degrees=180)]
    # Colours tell apart lines that run close together, as where a lane forks. A mask cannot.
    curves = join_lines(pieces, beside if colours is None else across, across)
    longest = sorted(filter(lambda curve: _is_lane(curve, small), curves), key=len)[-MOST_LANES:]
    return left_to_right([rescaled(curve, small, size) for curve in longest], size.height)


def lanes_in_mask(logits: Floats, size: Size, steps: PostProcessing = USUAL) -> list[Points]:
    """For a model that gives only a mask. A large one is halved first: the curves come out as well."""
    while logits.shape[1] >= _HALVED_FROM and len(logits) > 1:
        halved = logits.shape[1] // 2, len(logits) // 2
        logits = np.asarray(cv2.resize(logits, halved, interpolation=cv2.INTER_AREA), np.float32)
    return find_lanes(logits, None, size, steps)


def grey_image(logits: Floats) -> Floats:
    """Each pixel's probability, blurred a little: unpooling leaves a chequered pattern."""
    probabilities = np.tanh(np.float32(0.5) * logits)
    return np.asarray(cv2.GaussianBlur(probabilities, (3, 3), 0.6) * 0.5 + 0.5, np.float32)


def lane_pixels(grey: Floats, gradients: Gradients, steps: PostProcessing) -> tuple[Indices, Indices]:
    """Their places in the flattened map, and the connected patch that each lies in."""
    marked: Mask = grey > steps.threshold
    if np.count_nonzero(marked) > (most := _MOST_PIXELS * grey.shape[1] ** 2):
        marked = grey > np.quantile(grey, 1 - most / grey.size)
    if steps.k is not None:
        marked &= neighbourhood_and(gradients, steps.k)
    pixels = np.flatnonzero(marked)
    _, numbers, boxes, _ = cv2.connectedComponentsWithStats(marked.view(np.uint8))
    patches = np.asarray(numbers, np.int32).ravel()[pixels]
    kept = (boxes[:, 2:4].max(1) >= _LARGEST_SPOT * grey.shape[1])[patches]
    return pixels[kept], patches[kept].astype(np.int64)


def _lines_through(pixels: Indices, gradients: Gradients, middle_row: float) -> Points:
    """The direction of the stroke at each pixel, from the structure tensor, and how far that line passes
    from the picture's centre. Both are the same all along a straight lane, whatever its gaps."""
    width = gradients.across.shape[1]
    rows, columns = np.divmod(pixels, width)
    side = 2 * round(_DIRECTION_WINDOW * width / 2) + 1
    across, down = gradients
    cosine, sine = (
        cv2.blur(each, (side, side)).ravel()[pixels]
        for each in ((across + down) * (across - down), 2 * across * down)
    )
    normal = np.arctan2(sine, cosine) / 2
    distance = ((columns - width / 2) * np.cos(normal) + (rows - middle_row) * np.sin(normal)) / width
    # Far lanes to one side differ by only a few degrees, so flat angles are spread out.
    return np.column_stack([_ANGLE_SCALE * np.arctanh(0.99 * np.sin(normal)), _PLACE_SCALE * distance])


def _is_lane(curve: Points, size: Size) -> bool:
    across, down = np.abs(curve[-1] - curve[0])
    return bool(np.hypot(across, down) >= _SHORTEST_LANE * size.width and across <= FLATTEST_SLOPE * down)
