"""Average precision by the multi-task benchmark's rules, which come from YOLOP."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from wayside.perception.data.frame import Floats, Indices

_MATCHING_OVERLAP = 0.5
RECALL_POINTS = np.linspace(0, 1, 101)


@dataclass(frozen=True)
class Detections:
    """In falling order of score."""

    corners: Floats
    scores: Floats
    classes: Indices


@dataclass(frozen=True)
class BoxMatches:
    """One frame's detections, judged."""

    scores: Floats
    classes: Indices
    hits: NDArray[np.bool_]
    true_classes: Indices


def areas(corners: Floats) -> NDArray[np.float64]:
    return np.asarray(np.prod(corners[:, 2:] - corners[:, :2], axis=1, dtype=np.float64))


def intersections(first: Floats, second: Floats) -> NDArray[np.float64]:
    sides = np.minimum(first[:, None, 2:], second[:, 2:]) - np.maximum(first[:, None, :2], second[:, :2])
    return np.asarray(np.prod(sides.clip(min=0), axis=2, dtype=np.float64))


def overlaps(first: Floats, second: Floats) -> NDArray[np.float64]:
    """Intersection over union of every pair."""
    shared = intersections(first, second)
    return shared / np.maximum(areas(first)[:, None] + areas(second) - shared, 1e-12)


def match_boxes(found: Detections, corners: Floats, classes: Indices) -> BoxMatches:
    """A detection looks only at the true box that it overlaps most; if that is taken, it is false."""
    hits = np.zeros(len(found.scores), np.bool_)
    if len(corners) and len(hits):
        overlap = overlaps(found.corners, corners) * (found.classes[:, None] == classes)
        close = np.flatnonzero(overlap.max(1) > _MATCHING_OVERLAP)
        _, first_claims = np.unique(overlap.argmax(1)[close], return_index=True)
        hits[close[first_claims]] = True
    return BoxMatches(found.scores, found.classes, hits, classes)


def precision_envelope(precision: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.maximum.accumulate(precision[::-1])[::-1]


@dataclass(frozen=True)
class ClassScores:
    """Fractions. `recall` is the largest reached; the last four describe the point of best F1."""

    recall: float = 0.0
    average_precision: float = 0.0
    f1: float = 0.0
    f1_precision: float = 0.0
    f1_recall: float = 0.0
    f1_threshold: float = 0.0


def score_classes(frames: list[BoxMatches]) -> dict[int, ClassScores]:
    """The scores of each class that has a true box."""
    if not frames:
        return {}
    scores = np.concatenate([frame.scores for frame in frames])
    order = np.argsort(-scores, kind="stable")
    classes = np.concatenate([frame.classes for frame in frames])[order]
    hits = np.concatenate([frame.hits for frame in frames])[order]
    present, counts = np.unique(np.concatenate([frame.true_classes for frame in frames]), return_counts=True)
    return {
        int(index): _score_class(scores[order][classes == index], hits[classes == index], int(count))
        for index, count in zip(present, counts, strict=True)
    }


def _score_class(scores: Floats, hits: NDArray[np.bool_], true_count: int) -> ClassScores:
    if not hits.any():
        return ClassScores()
    found, tried = np.cumsum(hits), np.arange(1, len(hits) + 1)
    recall, precision = found / true_count, found / tried
    envelope = precision_envelope(np.r_[1, precision, 0])
    curve = np.interp(RECALL_POINTS, np.r_[0, recall, recall[-1] + 0.01], envelope)
    f1 = 2 * found / (tried + true_count)
    best = f1.argmax()
    figures = (
        recall[-1],
        np.trapezoid(curve, RECALL_POINTS),
        f1[best],
        precision[best],
        recall[best],
        scores[best],
    )
    return ClassScores(*map(float, figures))
