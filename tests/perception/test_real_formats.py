"""The readers and scorers on files that BDD100K's and Scalabel's authors published."""

import json
import shutil

import numpy as np
import pytest

from wayside.perception.config import Size
from wayside.perception.data.dataset import DataFolder, read_split
from wayside.perception.data.fingerprints import SeenFrames, describe_training_data, fingerprint
from wayside.perception.data.frame import Boxes
from wayside.perception.data.images import resize_mask
from wayside.perception.data.json_labels import read_json_labels
from wayside.perception.data.layout import FrameName
from wayside.perception.data.masks import LaneFile, read_values
from wayside.perception.data.settings import DataSettings
from wayside.perception.scoring.boxes import Detections
from wayside.perception.scoring.coco import coco_scores, match_coco
from wayside.perception.scoring.masks import Confusion

NATIVE, SHRUNK = Size(1280, 720), Size(640, 360)


@pytest.fixture
def formats(real_data):
    return real_data / "bdd100k-formats"


def annotations(path):
    return read_json_labels(path, FrameName.parse(path.stem))[1]


def test_native_frames_shrink_to_their_360p_copies_and_are_recognised_there(real_data):
    shrunk = {frame.name: frame for frame in read_split(real_data / "bdd100k-360p", "val")}
    pairs = [
        (frame.load(), shrunk.pop(frame.name).load())
        for frame in read_split(real_data / "bdd100k-native", "val")
    ]
    seen = SeenFrames(
        {"trained_on": describe_training_data("", "", [fingerprint(big.image) for big, _ in pairs])}
    )
    for big, small in pairs:
        assert np.array_equal(resize_mask(big.drivable, SHRUNK), small.drivable)
        assert np.array_equal(resize_mask(big.lanes, SHRUNK), small.lanes)
        np.testing.assert_allclose(big.boxes.corners / 2, small.boxes.corners, atol=0.01)
        assert small.image in seen
    assert not any(frame.load().image in seen for frame in list(shrunk.values())[:60])


def test_masks_drawn_from_curves_approximate_the_benchmarks(real_data, tmp_path):
    native = real_data / "bdd100k-native"
    shutil.copytree(native / "images/train", tmp_path / "images/100k/train")
    shutil.copytree(native / "det_annotations/train", tmp_path / "labels/100k/train")
    frames = zip(read_split(tmp_path, "train"), read_split(native, "train"), strict=True)
    pairs = [(drawn.load(), stored.load()) for drawn, stored in frames]
    scores = {
        task: Confusion.total(
            Confusion.between(*(getattr(each, task) for each in pair)) for pair in pairs
        ).iou
        for task in ("drivable", "lanes")
    }
    assert scores["drivable"] > 0.95
    assert scores["lanes"] > 0.7


def test_official_lane_masks_are_everything_but_255(formats):
    paths = list((formats / "toolkit/eval/lane").glob("*/*.png"))
    assert len(paths) == 8
    for path in paths:
        lanes = LaneFile(path)(NATIVE)
        assert 0 < lanes.mean() < 0.05
        assert np.array_equal(lanes, read_values(path) != 255)


def test_the_toolkits_toy_masks_give_its_mean_iou(formats):
    predicted, truth = (
        read_values(formats / f"toolkit/eval/seg/{each}/a.png") > 0 for each in ("pred", "gt")
    )
    assert 100 * Confusion.between(predicted, truth).mean_iou == pytest.approx(61.73469387755102)


def test_scalabels_outlines_ignore_regions_and_run_lengths(formats):
    (outlined,) = annotations(formats / "toolkit/label/example_annotation.json")
    assert outlined.boxes(NATIVE).categories == ("car",) * 4
    labelled, bare = annotations(formats / "toolkit/label/example_ignore_annotation.json")
    assert [
        len(labelled.boxes(NATIVE).of_classes(["pedestrian"], crowds)[0]) for crowds in (False, True)
    ] == [1, 1]
    assert not bare.tasks
    assert not annotations(formats / "scalabel/det/bbox_predictions_empty.json")[0].tasks
    for name in ("gts", "preds"):
        for frame in annotations(formats / f"scalabel/boundary/boundary_{name}.json"):
            assert frame.tasks == {"lanes"}
            assert 0 < frame.lanes(NATIVE).mean() < 0.05


def test_coco_mode_gives_scalabels_published_scores(formats):
    classes = ("pedestrian", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle")
    inclusive = np.float32([0, 0, 1, 1])  # Scalabel counts both edge pixels of a box.
    path, matches = formats / "scalabel/det/bbox_predictions.json", []
    truths = {each.name: each for each in annotations(formats / "scalabel/box_track/track_sample_anns.json")}
    for frame, raw in zip(annotations(path), json.loads(path.read_text()), strict=True):
        corners, kinds = frame.boxes(NATIVE).of_classes(classes)
        scores = np.array([label["score"] for label in raw["labels"]])
        order, truth = np.argsort(-scores, kind="stable"), truths[frame.name].boxes(NATIVE)
        found = Detections(corners[order] + inclusive, scores[order], kinds[order])
        matches += match_coco(
            found, Boxes(truth.corners + inclusive, truth.categories, truth.crowds), classes
        )
    published = {"ap": 34.0294, "ap50": 55.3239, "ap75": 34.9387, "ar100": 40.9516}
    assert coco_scores(matches) == pytest.approx(published, abs=1e-3)


def test_yolo_frames_read_with_their_names(formats):
    reading = DataFolder(formats / "yolo", DataSettings(yolo_names=["car", "person", "", "truck"])).read(
        "val"
    )
    frames = reading.require_sound(["vehicle"])
    rows = [
        line for path in (formats / "yolo/labels/val").iterdir() for line in path.read_text().splitlines()
    ]
    assert len(frames) == 20
    vehicles = sum(len(frame.load().boxes.of_classes(["vehicle"])[0]) for frame in frames)
    assert vehicles == sum(row[0] in "03" for row in rows)
