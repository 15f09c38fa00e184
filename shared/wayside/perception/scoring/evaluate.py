"""A model's scores on a set of frames."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from wayside.perception.data.frame import Floats, Frame, Progress, Sample, no_progress, scoring_size
from wayside.perception.data.images import Mask, resize_mask
from wayside.perception.predictor import SCORING, Prediction, Predictor, mask_at
from wayside.perception.scoring.boxes import BoxMatches, match_boxes, score_classes
from wayside.perception.scoring.coco import CocoMatches, coco_scores, match_coco
from wayside.perception.scoring.masks import Confusion

METRICS = ("recall", "map50", "drivable_miou", "lane_iou", "lane_accuracy", "lane_recall")
BREAKDOWNS = ("timeofday", "weather")
_MASK_METRICS = {
    "drivable_miou": ("drivable", "mean_iou"),
    "lane_iou": ("lanes", "iou"),
    "lane_accuracy": ("lanes", "balanced_accuracy"),
    "lane_recall": ("lanes", "recall"),
}


@dataclass(frozen=True)
class FrameResult:
    """A task that the frame has no labels for is None."""

    attributes: Mapping[str, str]
    boxes: BoxMatches | None
    drivable: Confusion | None
    lanes: Confusion | None
    coco: Sequence[CocoMatches] = ()


def judge(
    prediction: Prediction, truth: Sample, attributes: Mapping[str, str], coco: bool = False
) -> FrameResult:
    size = scoring_size(prediction.size)

    def confusion(logits: Floats, mask: Mask | None) -> Confusion | None:
        return None if mask is None else Confusion.between(mask_at(logits, size), resize_mask(mask, size))

    return FrameResult(
        attributes,
        None
        if truth.boxes is None
        else match_boxes(prediction.boxes, *truth.boxes.of_classes(prediction.classes)),
        confusion(prediction.drivable_logits, truth.drivable),
        confusion(prediction.lane_logits, truth.lanes),
        match_coco(prediction.boxes, truth.boxes, prediction.classes) if coco and truth.boxes else (),
    )


def judge_frames(
    predictor: Predictor, frames: Sequence[Frame], progress: Progress = no_progress, coco: bool = False
) -> list[FrameResult]:
    results = []
    for frame in frames:
        sample = frame.load()
        results.append(judge(predictor(sample.image, SCORING), sample, frame.attributes, coco))
        progress(len(results), len(frames))
    return results


def summarise(results: Sequence[FrameResult], per_batch: int | None = None) -> dict[str, float]:
    """`METRICS` in percent, less those of a task that no frame has labels for.

    Masks are scored over the whole set, or as published: in batches of `per_batch`, then averaged.
    """
    scores = {}
    if classes := score_classes([result.boxes for result in results if result.boxes]).values():
        scores["recall"] = fmean(each.recall for each in classes)
        scores["map50"] = fmean(each.average_precision for each in classes)
    for metric, (task, measure) in _MASK_METRICS.items():
        if counts := [getattr(result, task) for result in results if getattr(result, task)]:
            size = per_batch or len(counts)
            batches = [counts[first : first + size] for first in range(0, len(counts), size)]
            values = [getattr(Confusion.total(batch), measure) for batch in batches]
            scores[metric] = fmean(values, [len(batch) for batch in batches])
    return {metric: 100 * score for metric, score in scores.items()}


def evaluate(predictor: Predictor, frames: Sequence[Frame]) -> dict[str, float]:
    return summarise(judge_frames(predictor, frames))


def report(
    results: Sequence[FrameResult], classes: Sequence[str], per_batch: int | None = None
) -> dict[str, Any]:
    """What `wayside eval` prints. A score that the labels cannot give is None."""

    def scores(part: Sequence[FrameResult]) -> dict[str, Any]:
        return dict.fromkeys(METRICS) | summarise(part, per_batch) | {"frames": len(part)}

    document = scores(results)
    document["classes"] = {
        classes[index]: {
            "recall": 100 * each.recall,
            "ap50": 100 * each.average_precision,
            "best_f1": {
                "f1": 100 * each.f1,
                "precision": 100 * each.f1_precision,
                "recall": 100 * each.f1_recall,
                "threshold": each.f1_threshold,
            },
        }
        for index, each in score_classes([result.boxes for result in results if result.boxes]).items()
    }
    if coco := coco_scores([each for result in results for each in result.coco]):
        document["coco"] = coco
    for key in BREAKDOWNS:
        values = sorted({result.attributes[key] for result in results if key in result.attributes})
        document[f"by_{key}"] = {
            value: scores([result for result in results if result.attributes.get(key) == value])
            for value in values
        }
    return document
