"""The hazards, stated so that one labelled frame either shows them or does not.

Labels hold no distances and do not mark the ego lane, so both are judged by position in the picture.
"""

import numpy as np
from numpy.typing import NDArray

from wayside.perception.config import VEHICLE
from wayside.perception.data.frame import Floats, class_index
from wayside.perception.data.images import Mask
from wayside.perception.predictor import DISPLAY, Prediction
from wayside.perception.scoring.boxes import overlaps

NEAR_VEHICLE_MISSED, EGO_LANE_LOST = "near_vehicle_missed", "ego_lane_lost"

# Shares of the picture's width. A car that wide is about 20 m from a camera with a 60 degree view.
_NEAR_WIDTH, _VEHICLE_STRIP = 0.08, 0.1
LANE_STRIP = 0.2
_ENOUGH_OVERLAP = 0.5
# A share of the picture. Behind a stopped lorry a sliver of road is all there is to get wrong.
_NEGLIGIBLE_AREA = 0.005

NEAR_VEHICLE = (
    f"a vehicle whose box is at least {_NEAR_WIDTH:.0%} of the picture wide and reaches into the middle "
    f"{_VEHICLE_STRIP:.0%} of it"
)
DEFINITIONS = {
    NEAR_VEHICLE_MISSED: f"The frame shows {NEAR_VEHICLE}, and no detection scoring above {DISPLAY.score} "
    f"overlaps it by an IoU of {_ENOUGH_OVERLAP}.",
    EGO_LANE_LOST: f"In the middle {LANE_STRIP:.0%} of the picture's width, the predicted and the labelled "
    f"drivable area have an IoU below {_ENOUGH_OVERLAP} and differ on over "
    f"{_NEGLIGIBLE_AREA:.1%} of the picture.",
}
TITLES = {NEAR_VEHICLE_MISSED: "Near vehicle in the ego lane missed", EGO_LANE_LOST: "Ego lane lost"}


def nearness(corners: Floats, picture_width: int) -> NDArray[np.float64]:
    """For each box, 0 or more if it is near and in the ego lane; in units of the near width."""
    left, right = corners[:, [0, 2]].T.astype(np.float64) / picture_width
    reach = np.minimum(right - 0.5, 0.5 - left) + _VEHICLE_STRIP / 2
    return np.asarray(np.minimum(right - left - _NEAR_WIDTH, reach) / _NEAR_WIDTH)


def vehicle_classes(classes: tuple[str, ...]) -> list[int]:
    return [index for index, name in enumerate(classes) if class_index(name, [VEHICLE]) is not None]


def detected_vehicles(prediction: Prediction) -> tuple[Floats, Floats]:
    """Their corners and scores."""
    kept = np.isin(prediction.boxes.classes, vehicle_classes(prediction.classes))
    return prediction.boxes.corners[kept], prediction.boxes.scores[kept]


def any_missed(near_vehicles: Floats, prediction: Prediction) -> bool:
    corners, scores = detected_vehicles(prediction)
    best = overlaps(near_vehicles, corners[scores > DISPLAY.score]).max(axis=1, initial=0)
    return bool((best < _ENOUGH_OVERLAP).any())


def lane_lost(labelled: Mask, predicted: Mask) -> bool:
    strip = middle(labelled.shape[1], LANE_STRIP)
    truth, guess = labelled[:, strip], predicted[:, strip]
    differing, either = np.count_nonzero(truth ^ guess), np.count_nonzero(truth | guess)
    return bool(differing > max((1 - _ENOUGH_OVERLAP) * either, _NEGLIGIBLE_AREA * labelled.size))


def middle(width: int, share: float) -> slice:
    margin = int(width * (1 - share) / 2)
    return slice(margin, width - margin)
