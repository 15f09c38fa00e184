import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from wayside.perception.config import Size
from wayside.perception.data.frame import Boxes
from wayside.perception.data.images import resize_mask
from wayside.perception.predictor import SCORING, suppress
from wayside.perception.scoring.boxes import Detections, match_boxes, overlaps, score_classes
from wayside.perception.scoring.coco import coco_scores, match_coco
from wayside.perception.scoring.evaluate import FrameResult, report, summarise
from wayside.perception.scoring.masks import Confusion


def judged(found, truth):
    detections = Detections(np.float32(found), np.linspace(0.9, 0.1, len(found)), np.zeros(len(found), int))
    return match_boxes(detections, np.float32(truth), np.zeros(len(truth), int))


def random_boxes(random, count):
    starts = random.uniform(0, 200, (count, 2))
    return np.float32(np.hstack([starts, starts + random.uniform(10, 80, (count, 2))]))


def test_a_detection_has_no_second_choice_and_needs_more_than_half_overlap():
    truth = [[0, 0, 10, 10], [2, 0, 12, 10], [50, 0, 60, 10]]
    assert judged([[0, 0, 10, 10], [0.5, 0, 10.5, 10], [50, 0, 55, 10]], truth).hits.tolist() == [
        True,
        False,
        False,
    ]


def test_average_precision_is_the_benchmarks_trapezoid():
    truth = [[20 * index, 0, 20 * index + 10, 10] for index in range(4)]
    (scores,) = score_classes([judged([truth[0], [0, 50, 9, 59], truth[1]], truth)]).values()
    # Precision is 1 up to recall 0.24, 2/3 from 0.25 to 0.5, and 0 from 0.51.
    assert scores.average_precision == pytest.approx(0.24 + 0.01 * 5 / 6 + 0.25 * 2 / 3 + 0.01 / 3)
    assert (scores.recall, scores.f1, scores.f1_threshold) == pytest.approx((0.5, 4 / 7, 0.1))


def test_mask_scores_over_the_whole_set_and_per_batch():
    first, second = Confusion(hits=8, missed=2, background=90), Confusion(false=10, background=90)
    results = [
        FrameResult({"weather": name}, None, None, each) for name, each in (("a", first), ("b", second))
    ]
    assert summarise(results) == pytest.approx(
        {"lane_iou": 40, "lane_recall": 80, "lane_accuracy": 50 * (0.8 + 180 / 190)}
    )
    assert summarise(results, per_batch=1)["lane_recall"] == pytest.approx(40)
    document = report(results, ["vehicle"])
    assert (document["map50"], document["by_weather"]["a"]["lane_iou"]) == (None, pytest.approx(80))


def test_halving_a_mask_is_a_max_pool():
    mask = np.random.default_rng(0).random((40, 60)) < 0.1
    assert np.array_equal(resize_mask(mask, Size(30, 20)), mask.reshape(20, 2, 30, 2).any((1, 3)))


@pytest.mark.parametrize("spread", [1.0, 0.05])
def test_suppression_equals_the_plain_greedy_one(spread):
    random = np.random.default_rng(0)
    corners, scores = random_boxes(random, 2500), np.float32(random.permutation(2500)[:, None] / 2500)
    corners -= np.tile(corners[:, :2], 2) * np.float32(1 - spread)
    kept = []
    for index in np.argsort(-scores[:, 0]):
        if scores[index, 0] > SCORING.score and not (overlaps(corners[[index]], corners[kept]) > 0.6).any():
            kept.append(index)
    assert np.array_equal(suppress(corners, scores, SCORING).corners, corners[kept[:300]])


@pytest.mark.parametrize("seed", range(3))
def test_coco_mode_agrees_with_pycocotools(seed):
    random, classes = np.random.default_rng(seed), ("car", "bus", "rider")
    labels, guesses, matches = [], [], []

    def entry(image, category, box, **more):
        left, top, right, bottom = map(float, box)
        box = [left, top, right - left, bottom - top]
        return {"image_id": image, "category_id": int(category), "bbox": box, "area": box[2] * box[3], **more}

    for image in range(12):
        corners = random_boxes(random, random.integers(0, 12))
        kinds, crowds = random.integers(2, size=len(corners)), random.random(len(corners)) < 0.2
        found = np.vstack(
            [corners + random.uniform(-4, 4, corners.shape) for _ in range(2)] + [random_boxes(random, 300)]
        )
        found_kinds = np.r_[kinds, kinds, random.integers(3, size=300)]
        scores = random.random(len(found)) + (np.arange(len(found)) < 2 * len(corners)) / 2
        order = np.argsort(-scores)
        truth = Boxes(corners, tuple(classes[kind] for kind in kinds), frozenset(np.flatnonzero(crowds)))
        matches += match_coco(Detections(found[order], scores[order], found_kinds[order]), truth, classes)
        labels += [
            entry(image, *row, iscrowd=int(crowd)) for *row, crowd in zip(kinds, corners, crowds, strict=True)
        ]
        guesses += [
            entry(image, *row, score=score) for *row, score in zip(found_kinds, found, scores, strict=True)
        ]

    reference = COCO()
    reference.dataset = {
        "info": {},
        "images": [{"id": image} for image in range(12)],
        "categories": [{"id": index} for index in range(3)],
        "annotations": [label | {"id": number} for number, label in enumerate(labels, 1)],
    }
    reference.createIndex()
    theirs = COCOeval(reference, reference.loadRes(guesses), "bbox")
    theirs.evaluate()
    theirs.accumulate()
    theirs.summarize()
    assert list(coco_scores(matches).values()) == pytest.approx(100 * theirs.stats[[0, 1, 2, 8]], abs=1e-6)
