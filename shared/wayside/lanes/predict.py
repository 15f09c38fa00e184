"""Lanes for `wayside predict` and `wayside lanes predict`, from either kind of model."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from wayside.checkpoint import Checkpoint
from wayside.errors import InputError
from wayside.lanes.config import KIND
from wayside.lanes.draw import draw_lanes
from wayside.lanes.ego import Lanes
from wayside.lanes.frames import image_of
from wayside.lanes.instances import USUAL, PostProcessing, lanes_in_mask
from wayside.lanes.tracking import LaneTracker, thinned
from wayside.lanes.tusimple import Record, read_records, write_records
from wayside.perception.data.frame import Progress, no_progress
from wayside.perception.data.images import Pixels, read_image, size_of
from wayside.perception.data.shapes import Points
from wayside.perception.draw import draw_prediction
from wayside.perception.predict import Finding
from wayside.perception.predictor import DISPLAY, Predictor, Thresholds

TUSIMPLE_FILE = "tusimple.json"

Finder = Callable[[Pixels], tuple[list[Points], Finding]]
"""A picture's lane curves, and all else that the model found."""


def three_task_finder(
    predictor: Predictor, thresholds: Thresholds = DISPLAY, steps: PostProcessing = USUAL
) -> Finder:
    def find(image: Pixels) -> tuple[list[Points], Finding]:
        found = predictor(image, thresholds)
        totals = {"boxes": len(found.boxes.scores), "network_seconds": found.network_seconds}
        rest = Finding(found.to_json(), draw_prediction(image, found), totals)
        return lanes_in_mask(found.lane_logits, found.size, steps), rest

    return find


def load_finder(path: Path, steps: PostProcessing = USUAL) -> Finder:
    if path.suffix.lower() == ".onnx" or Checkpoint.load(path).config.get("kind") != KIND:
        return three_task_finder(Predictor.load(path), steps=steps)
    from wayside.lanes.predictor import LanePredictor  # Here, since an ONNX model needs no torch.

    predictor = LanePredictor.load(path)

    def find(image: Pixels) -> tuple[list[Points], Finding]:
        maps = predictor(image)
        return maps.curves(steps), Finding(
            maps.size._asdict(), image.copy(), {"network_seconds": maps.network_seconds}
        )

    return find


class LaneAnalyst:
    """An `Analyse` for one input: it takes all frames with a rate for the same video."""

    def __init__(self, find: Finder) -> None:
        self._find = find
        self._tracker: LaneTracker | None = None

    def __call__(self, image: Pixels, rate: float | None) -> Finding:
        curves, rest = self._find(image)
        if rate is None:
            lanes = Lanes.of([thinned(curve) for curve in curves], size_of(image))
        else:
            self._tracker = self._tracker or LaneTracker(rate)
            lanes = self._tracker.update(curves, size_of(image))
        totals = {"lanes": len(lanes.curves), "departure_frames": int(lanes.departure is not None)}
        return Finding(rest.record | lanes.to_json(), draw_lanes(rest.overlay, lanes), rest.totals | totals)


def predict_listed(
    find: Finder, listing: Path, out: Path, progress: Progress = no_progress
) -> dict[str, Any]:
    """Write TuSimple predictions for the frames of a label or task file, and return a summary."""
    target, wanted = out / TUSIMPLE_FILE, read_records(listing)
    if target.resolve() == listing.resolve():
        raise InputError(f"the predictions would overwrite {listing}; choose another --out")
    paths = [image_of(record, listing) for record in wanted]
    records, faults, began = [], [], time.perf_counter()
    for record, path in zip(wanted, paths, strict=True):
        assert record.rows is not None
        try:
            image = read_image(path)
        except InputError as error:
            faults.append(str(error))
            records.append(Record.of(record.raw_file, [], record.rows, 0))
            continue
        if not records:
            find(image)  # The first run is slow, and the scorer fails a slow frame.
        started = time.perf_counter()
        curves, _ = find(image)
        milliseconds = 1000 * (time.perf_counter() - started)
        records.append(Record.of(record.raw_file, curves, record.rows, image.shape[1], milliseconds))
        progress(len(records), len(wanted))
    write_records(target, records)
    totals = {"frames": len(records), "lanes": sum(len(record.lanes) for record in records)}
    return totals | {"faults": faults, "predictions": str(target), "seconds": time.perf_counter() - began}
