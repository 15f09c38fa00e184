"""BDD100K, Scalabel and COCO labels, read whole and streamed, then drawn."""

import json
from contextlib import suppress
from unittest.mock import patch

from tests.fuzz.oracles import check_annotation
from wayside.errors import InputError
from wayside.perception.data import json_labels
from wayside.perception.data.layout import FrameName

_POINTS, _RUNS = [[1, 2], [30, 4], [20, 30], [5, 25]], {"counts": [3, 9, 132], "size": [9, 16]}
_LABELS = [
    {"category": "car", "box2d": {"x1": 1, "y1": 2, "x2": 30, "y2": 40}, "attributes": {"crowd": True}},
    {"category": "lane", "poly2d": [{"vertices": _POINTS, "types": "LCCC", "closed": False}] * 2},
    {"category": "area/drivable", "poly2d": [[*point, "L"] for point in _POINTS]},
    {"category": "road", "rle": {"counts": "39T4", "size": [9, 16]}},
]
_FRAME = {"name": "a.jpg", "attributes": {"weather": "clear"}, "size": {"width": 64, "height": 36}}
_COCO = {
    "images": [{"id": 1, "file_name": "a.jpg", "width": 64, "height": 36}],
    "categories": [{"id": 1, "name": "car"}, {"id": 2, "name": "road"}],
    "annotations": [
        {"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4]},
        {"image_id": 1, "category_id": 1, "segmentation": [[1, 2, 30, 4, 20, 30]]},
        {"image_id": 1, "category_id": 2, "segmentation": _RUNS},
    ],
}
_DOCUMENTS = [
    _COCO,
    {"frames": [{"objects": _LABELS}]},
    {"frames": [_FRAME | {"labels": _LABELS}]},
    *([_FRAME | {"labels": [label]}] for label in _LABELS),
    _FRAME | {"labels": _LABELS},
]
SEEDS = [json.dumps(document).encode() for document in _DOCUMENTS]
REAL_SEEDS = ["bdd100k-formats/**/*.json", "bdd100k-native/det_annotations/val/*.json"]


def check(content, folder):
    (path := folder / "a.json").write_bytes(content)
    for streamed_from in (0, json_labels.STREAMED_FROM_BYTES):
        with suppress(InputError), patch.object(json_labels, "STREAMED_FROM_BYTES", streamed_from):
            _, annotations = json_labels.read_json_labels(path, FrameName((), "a")) or (None, [])
            for annotation in annotations:
                check_annotation(annotation)
