"""JSON label files: BDD100K's per-image and list files, Scalabel's, and COCO's."""

import json
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ijson

from wayside.errors import InputError
from wayside.perception.config import Size
from wayside.perception.data.annotation import Annotation, blame, category_name, task_of
from wayside.perception.data.images import MAX_PIXELS
from wayside.perception.data.layout import FrameName
from wayside.perception.data.settings import read_text
from wayside.perception.data.shapes import Curve, Runs, Shape

PER_IMAGE, FRAME_LIST, COCO = "per-image JSON", "list JSON", "COCO JSON"
STREAMED_FROM_BYTES = 8 << 20
_ATTRIBUTES = ("weather", "timeofday", "scene")
_IGNORE_REGIONS = {"other vehicle": "car", "trailer": "truck", "other person": "pedestrian"}


class JsonFile:
    """A large file is streamed, an item at a time: parsed whole, it would take several times its size."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.streamed = path.stat().st_size >= STREAMED_FROM_BYTES
        try:
            self.document: Any = None if self.streamed else json.loads(read_text(path).strip() or "{}")
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path} is not valid JSON: {error}") from error

    def items(self, key: str = "") -> Iterator[Any]:
        """The items of the top-level array, or of the array under a top-level key."""
        if self.streamed:
            return self._stream(ijson.items, f"{key}.item" if key else "item")
        return iter((self.document.get(key) or []) if key else self.document)

    def main_key(self) -> str | None:
        """The first top-level key that marks a known format, or "" for an array."""
        if self.streamed:
            events = self._stream(ijson.parse)
            keys = ("" if event == "start_array" else value for prefix, event, value in events if not prefix)
        elif isinstance(self.document, dict):
            keys = (key for key in self.document)
        else:
            return "" if isinstance(self.document, list) else None
        return next((key for key in keys if key in ("", "frames", "labels", "images", "annotations")), None)

    def _stream(self, parser: Any, *arguments: str) -> Iterator[Any]:
        try:
            with self.path.open(encoding="utf-8-sig") as text:
                source = SimpleNamespace(read=lambda count: text.read(count).encode())
                yield from parser(source, *arguments, use_float=True)
        except (ijson.JSONError, UnicodeError) as error:
            raise InputError(f"{self.path} is not valid JSON: {str(error).splitlines()[0]}") from error


def read_json_labels(
    path: Path, name: FrameName, has_image: bool = True
) -> tuple[str, list[Annotation]] | None:
    """The format and the annotations, or None for JSON of another kind.

    `name` is the file's own. An empty file is a frame without objects only if an image has that name.
    """
    file = JsonFile(path)
    key = file.main_key()
    with blame(path):
        if key in ("images", "annotations"):
            return COCO, _coco(file)
        if file.document in ({}, []):
            return (PER_IMAGE, [Annotation(path, name)]) if has_image else None
        if key is None:
            return None
        if key == "labels":
            return PER_IMAGE, [_bdd_frame(path, name, file.document, file.document["labels"])]
        first: Any = next(file.items(key), {})
        if key == "frames" and "name" not in first:
            return PER_IMAGE, [_bdd_frame(path, name, file.document, first["objects"] if first else [])]
        if not isinstance(first, dict) or "name" not in first:
            return None
        frames = file.items(key)
        return FRAME_LIST, [
            _bdd_frame(path, FrameName.parse(each["name"]), each, each.get("labels")) for each in frames
        ]


def _bdd_frame(path: Path, name: FrameName, frame: dict[str, Any], labels: list[Any] | None) -> Annotation:
    given = frame.get("attributes") or {}
    attributes = {key: category_name(given[key]) for key in _ATTRIBUTES if given.get(key)}
    annotation = Annotation(path, name, attributes, _stated_size(frame.get("size") or {}))
    with blame(f"{path}, frame {name}"):
        for label in labels or []:
            category, details = category_name(label["category"]), label.get("attributes") or {}
            crowd = bool(details.get("crowd") or details.get("ignored")) or category in _IGNORE_REGIONS
            category = _IGNORE_REGIONS.get(category, category)
            if (box := label.get("box2d")) and task_of(category) == "boxes":
                annotation.add_box(category, [box["x1"], box["y1"], box["x2"], box["y2"]], crowd)
            elif polygons := label.get("poly2d"):
                annotation.add_outline(category, _bdd_curves(category, details, polygons), crowd)
            elif runs := label.get("rle"):
                annotation.add_outline(category, [Runs.of(runs["counts"], *runs["size"])], crowd)
    return annotation


def _bdd_curves(category: str, details: dict[str, Any], polygons: list[Any]) -> list[Shape]:
    is_lane = task_of(category) == "lanes"
    kind = category_name(
        details.get("laneType") or details.get("laneTypes") or category.removeprefix("lane/")
    )
    across = str(details.get("laneDirection") or details.get("direction")).lower() == "vertical"
    if isinstance(polygons[0], dict):
        return [
            Curve.of(
                each["vertices"],
                each.get("types") or "",
                not is_lane or bool(each.get("closed")),
                kind,
                across,
            )
            for each in polygons
        ]
    return [
        Curve.of(
            [point[:2] for point in polygons],
            "".join(point[2] for point in polygons),
            not is_lane,
            kind,
            across,
        )
    ]


def _coco(file: JsonFile) -> list[Annotation]:
    categories = {each["id"]: category_name(each["name"]) for each in file.items("categories")}
    images = {}
    for image in file.items("images"):
        if image["id"] in images:
            raise InputError(f"{file.path}: two images have the id {image['id']}")
        images[image["id"]] = Annotation(
            file.path, FrameName.parse(image["file_name"]), size=_stated_size(image)
        )
    for label in file.items("annotations"):
        place = f"{file.path}, annotation {label.get('id')}"
        with blame(place):
            for key, known in (("image_id", images), ("category_id", categories)):
                if label[key] not in known:
                    raise InputError(f"{place}: the file does not define {key} {label[key]!r}")
            _add_coco_label(images[label["image_id"]], categories[label["category_id"]], label)
    return list(images.values())


def _add_coco_label(annotation: Annotation, category: str, label: dict[str, Any]) -> None:
    crowd, outline = bool(label.get("iscrowd")), label.get("segmentation")
    if label.get("bbox") and task_of(category) == "boxes":
        left, top, width, height = map(float, label["bbox"])
        annotation.add_box(category, [left, top, left + width, top + height], crowd)
    elif isinstance(outline, dict):
        annotation.add_outline(category, [Runs.of(outline["counts"], *outline["size"])], crowd)
    elif outline:
        polygons = [Curve.of(list(zip(flat[::2], flat[1::2], strict=True))) for flat in outline]
        annotation.add_outline(category, polygons, crowd)


def _stated_size(entry: dict[str, Any]) -> Size | None:
    size = Size(int(entry.get("width") or 0), int(entry.get("height") or 0))
    if max(size) > MAX_PIXELS:
        raise ValueError("the stated width or height is larger than any image")
    return size if min(size) > 0 else None
