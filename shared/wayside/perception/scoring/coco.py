"""Box scores by COCO's rules, for comparison with general detectors."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wayside.perception.data.frame import Boxes, Floats
from wayside.perception.scoring.boxes import (
    RECALL_POINTS,
    Detections,
    areas,
    intersections,
    overlaps,
    precision_envelope,
)

_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_MOST_DETECTIONS = 100
_HIT, _FALSE, _IGNORED = 1, 0, -1


@dataclass(frozen=True)
class CocoMatches:
    """One class in one frame."""

    category: int
    scores: Floats
    verdicts: NDArray[np.int8]
    """(thresholds, detections)."""
    true_count: int


def match_coco(found: Detections, truth: Boxes, classes: Sequence[str]) -> list[CocoMatches]:
    """A detection takes the best true box that is still free. One that lies in a crowd does not count."""
    (objects, object_classes), (crowds, crowd_classes) = (
        truth.of_classes(classes),
        truth.of_classes(classes, True),
    )
    matches = []
    for category in np.union1d(found.classes, object_classes).tolist():
        rows = np.flatnonzero(found.classes == category)[:_MOST_DETECTIONS]
        corners = found.corners[rows]
        overlap = overlaps(corners, objects[object_classes == category])
        in_crowd = intersections(corners, crowds[crowd_classes == category]).max(1, initial=0)
        crowded = in_crowd / np.maximum(areas(corners), 1e-12) >= _THRESHOLDS[:, None]
        verdicts = np.where(crowded, _IGNORED, _FALSE).astype(np.int8)
        free = np.ones((len(_THRESHOLDS), overlap.shape[1]))
        for row in np.flatnonzero(overlap.max(1, initial=0) >= _THRESHOLDS[0]):
            offers = overlap[row] * free
            taken = offers.max(1) >= _THRESHOLDS
            verdicts[taken, row] = _HIT
            free[taken, offers.argmax(1)[taken]] = 0
        matches.append(CocoMatches(category, found.scores[rows], verdicts, overlap.shape[1]))
    return matches


def coco_scores(matches: Sequence[CocoMatches]) -> dict[str, float]:
    """AP over overlaps from 0.5 to 0.95, AP50, AP75 and average recall, in percent."""
    precisions, recalls = [], []
    for category in {each.category for each in matches if each.true_count}:
        own = [each for each in matches if each.category == category]
        order = np.argsort(-np.concatenate([each.scores for each in own]), kind="stable")
        for verdicts in np.hstack([each.verdicts for each in own])[:, order]:
            found = np.cumsum(verdicts[verdicts != _IGNORED])
            recall = found / sum(each.true_count for each in own)
            envelope = precision_envelope(np.r_[found / np.arange(1, len(found) + 1), 0])
            precisions.append(envelope[np.searchsorted(recall, RECALL_POINTS)].mean())
            recalls.append(recall.max(initial=0))
    if not precisions:
        return {}
    by_threshold = np.reshape(precisions, (-1, len(_THRESHOLDS))).mean(0)
    scores = {
        "ap": by_threshold.mean(),
        "ap50": by_threshold[0],
        "ap75": by_threshold[5],
        "ar100": np.mean(recalls),
    }
    return {name: 100 * float(score) for name, score in scores.items()}
