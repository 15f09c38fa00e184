"""The paper's first step after the network: which pixels belong to lane lines."""

from typing import NamedTuple

import cv2
import numpy as np

from wayside.perception.data.frame import Floats
from wayside.perception.data.images import Mask

_LEAST_GRADIENT = 0.25
"""Of the Sobel operator, which answers 4 to a step from 0 to 1."""


class Gradients(NamedTuple):
    across: Floats
    down: Floats

    @classmethod
    def of(cls, grey: Floats) -> "Gradients":
        across, down = (
            np.asarray(cv2.Sobel(grey, cv2.CV_32F, *order), np.float32) for order in ((1, 0), (0, 1))
        )
        return cls(across, down)


def neighbourhood_and(gradients: Gradients, k: int) -> Mask:
    """The pixels that have an edge of each direction within `k` pixels.

    That drops bars across the road and the insides of blobs. It would also drop the upright line under a
    car that changes lanes, so a rising edge to the left with a falling one to the right counts too.
    """

    def near(edges: Mask, width: int, height: int, column: int = -1) -> Mask:
        window = np.ones((height, width), np.uint8)
        return np.asarray(cv2.dilate(edges.view(np.uint8), window, anchor=(column, -1))).view(bool)

    rising, falling, side = gradients.across > _LEAST_GRADIENT, gradients.across < -_LEAST_GRADIENT, 2 * k + 1
    both = near(rising | falling, side, side) & near(np.abs(gradients.down) > _LEAST_GRADIENT, side, side)
    return both | near(rising, side, 1, side - 1) & near(falling, side, 1, 0)
