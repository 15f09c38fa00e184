"""K-means with two clusters."""

import numpy as np
from numpy.typing import NDArray

from wayside.selection.evidence import Floats

_MOST_ROUNDS = 50


def two_means(points: Floats) -> NDArray[np.bool_]:
    """Which points join the cluster that starts at the one farthest out. The other starts at the origin."""
    centres = np.stack([np.zeros(points.shape[1]), points[np.linalg.norm(points, axis=1).argmax()]])
    far = np.zeros(len(points), bool)
    for _ in range(_MOST_ROUNDS):
        previous, far = far, np.linalg.norm(points[:, None] - centres, axis=2).argmin(1) == 1
        if far.all() or np.array_equal(far, previous):
            break
        centres = np.stack([points[~far].mean(0), points[far].mean(0)])
    return far
