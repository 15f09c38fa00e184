"""Frames of any source, written in YOLOP's folder layout."""

import json
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from wayside.errors import InputError
from wayside.perception.config import Size
from wayside.perception.data.frame import Boxes, Frame, Progress, StoredFrame, no_progress
from wayside.perception.data.images import resize, resize_mask, size_of, write_image
from wayside.perception.data.layout import BOX_FOLDER, DRIVABLE_FOLDER, LANE_FOLDER
from wayside.perception.data.settings import SETTINGS_FILE

Splits = Mapping[str, Sequence[Frame]]


def write_datasets(
    datasets: Mapping[str, Splits],
    out: Path,
    longest_side: int | None = None,
    progress: Progress = no_progress,
) -> None:
    """Each data set goes into the folder of its name under `out`, which appears only once it is whole."""
    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out} is not empty; choose a new folder for --out")
    jobs = [
        (name, split, frame)
        for name, splits in datasets.items()
        for split in splits
        for frame in splits[split]
    ]
    out = out.resolve()
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".", dir=out.parent) as scratch:
        staged = Path(scratch, "data")
        for done, (name, split, frame) in enumerate(jobs, 1):
            _write_frame(frame, staged / name, split, longest_side)
            progress(done, len(jobs))
        for name, splits in datasets.items():
            if any(len({frame.tasks for frame in frames}) > 1 for frames in splits.values()):
                (staged / name / SETTINGS_FILE).write_text("format = 1\npartial_labels = true\n")
        staged.replace(out)


def _write_frame(frame: Frame, root: Path, split: str, longest_side: int | None) -> None:
    def place(folder: str, suffix: str) -> Path:
        path = root / folder / split / (frame.name + suffix)
        if path.exists():
            raise InputError(f"two {split} frames are both called {frame.name}; rename one")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    sample = frame.load()
    size = original = size_of(sample.image)
    if longest_side and max(original) > longest_side:
        size = original.fitted_into(Size(longest_side, longest_side))
    if isinstance(frame, StoredFrame) and size == original:
        shutil.copyfile(frame.path, place("images", frame.path.suffix.lower()))
    else:
        write_image(place("images", ".jpg"), resize(sample.image, size))
    for folder, mask in ((DRIVABLE_FOLDER, sample.drivable), (LANE_FOLDER, sample.lanes)):
        if mask is not None:
            write_image(place(folder, ".png"), resize_mask(mask, size) * np.uint8(255))
    if sample.boxes is not None:
        objects = _objects(sample.boxes, np.tile(np.divide(size, original), 2))
        document = {
            "name": frame.name,
            "attributes": dict(frame.attributes),
            "frames": [{"objects": objects}],
        }
        place(BOX_FOLDER, ".json").write_text(json.dumps(document))


def _objects(boxes: Boxes, scale: np.ndarray) -> list[dict[str, object]]:
    rows = zip(boxes.categories, (boxes.corners * scale).round(3).tolist(), strict=True)
    return [
        {
            "id": row,
            "category": category,
            "attributes": {"crowd": row in boxes.crowds},
            "box2d": dict(zip(("x1", "y1", "x2", "y2"), corners, strict=True)),
        }
        for row, (category, corners) in enumerate(rows)
    ]
