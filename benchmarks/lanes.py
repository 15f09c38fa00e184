"""Lane finding, measured. Times are CPU time on one thread: set OMP_NUM_THREADS=1.

python -m benchmarks.lanes labels FILE                     TuSimple labels, through noisy maps and back
python -m benchmarks.lanes clustering FILE                 mean-shift beside scikit-learn's, on those maps
python -m benchmarks.lanes models DATA MODEL...            val scores, with steps left out and lanes covered
python -m benchmarks.lanes video VIDEO MODEL               how often and how steadily the ego lane is found
"""

import argparse
import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np

from benchmarks.lanes_drawn import noisy_maps
from wayside.checkpoint import Checkpoint
from wayside.lanes import tusimple
from wayside.lanes.config import KIND
from wayside.lanes.edges import Gradients
from wayside.lanes.ego import Lanes
from wayside.lanes.evaluate import is_scored, summarise
from wayside.lanes.frames import LaneFolder, LaneSample
from wayside.lanes.instances import PostProcessing, find_lanes, grey_image, lane_pixels, lanes_in_mask
from wayside.lanes.mean_shift import mean_shift
from wayside.lanes.predict import load_finder
from wayside.lanes.predictor import LanePredictor
from wayside.lanes.score import score
from wayside.lanes.tracking import LaneTracker
from wayside.lanes.tusimple import Record, read_records
from wayside.perception.data.frame import Floats
from wayside.perception.data.images import Pixels
from wayside.perception.data.shapes import Points
from wayside.perception.predictor import Predictor
from wayside.perception.video import Video

Result = TypeVar("Result")
Curves = Callable[[PostProcessing], list[Points]]

WHOLE = PostProcessing()
VARIANTS = {"whole": WHOLE, "no_and": PostProcessing(k=None), "no_mean_shift": PostProcessing(bandwidth=None)}


def _timed(times: list[float], job: Callable[..., Result], *arguments: Any) -> Result:
    started = time.process_time()
    result = job(*arguments)
    times.append(1000 * (time.process_time() - started))
    return result


def _drawn(records: list[Record]) -> Iterator[tuple[Record, Floats, Floats]]:
    for number, record in enumerate(records):
        yield record, *noisy_maps(record.curves(), tusimple.SIZE, np.random.default_rng(number))


def labels(path: Path) -> dict[str, Any]:
    # A lane that is absent from end to end cannot be drawn.
    truths = [
        Record.of(each.raw_file, each.curves(), each.rows, tusimple.SIZE.width) for each in read_records(path)
    ]
    found: dict[str, list[Record]] = {name: [] for name in VARIANTS}
    times: dict[str, list[float]] = {name: [] for name in VARIANTS}
    for truth, logits, colours in _drawn(truths):
        for name, steps in VARIANTS.items():
            curves = _timed(times[name], find_lanes, logits, colours, tusimple.SIZE, steps)
            found[name].append(Record.of(truth.raw_file, curves, truth.rows, tusimple.SIZE.width))
    return {
        name: score(records, truths)._asdict()
        | {
            "right_count": np.mean(
                [len(a.lanes) == len(b.lanes) for a, b in zip(records, truths, strict=True)]
            ),
            "mean_ms": np.mean(times[name]),
            "p99_ms": np.quantile(times[name], 0.99),
        }
        for name, records in found.items()
    } | {"frames": len(truths)}


def clustering(path: Path, frames: int = 200) -> dict[str, Any]:
    from sklearn.cluster import MeanShift

    records, ours, theirs, same = read_records(path), [], [], 0
    peer = MeanShift(bandwidth=WHOLE.bandwidth, bin_seeding=True)
    for _, logits, colours in _drawn(records[:: max(1, len(records) // frames)][:frames]):
        grey = grey_image(logits)
        points = colours.reshape(grey.size, -1)[lane_pixels(grey, Gradients.of(grey), WHOLE)[0]].astype(float)
        clusters = _timed(ours, mean_shift, points, WHOLE.bandwidth)
        same += np.array_equal(clusters, _timed(theirs, peer.fit_predict, points))
    times = {"ms": np.mean(ours), "scikit_learn_ms": np.mean(theirs), "times_faster": sum(theirs) / sum(ours)}
    return {"frames": len(ours), "frames_with_the_same_labels": same} | times


def _covered(sample: LaneSample, seed: int) -> Pixels:
    """A dark box over the middle quarter of every lane, as a vehicle would hide it."""
    image, random = sample.image.copy(), np.random.default_rng(seed)
    for curve in sample.curves:
        rows = np.interp((0.375, 0.625), (0, 1), curve[[0, -1], 1])
        columns = np.sort(np.interp(rows, curve[:, 1], curve[:, 0])) + np.multiply(
            (-0.015, 0.015), image.shape[1]
        )
        corners = np.column_stack([columns, rows]).round().astype(int).tolist()
        cv2.rectangle(image, *corners, random.integers(10, 90, 3).tolist(), cv2.FILLED)
    return image


def _network(path: Path) -> Callable[[Pixels], Curves]:
    if Checkpoint.load(path).config["kind"] == KIND:
        lane_model = LanePredictor.load(path)
        return lambda image: lane_model(image).curves
    three_tasks = Predictor.load(path)

    def run(image: Pixels) -> Curves:
        found = three_tasks(image)
        return lambda steps: lanes_in_mask(found.lane_logits, found.size, steps)

    return run


def models(data: Path, *paths: Path) -> dict[str, Any]:
    samples = [sample for frame in LaneFolder(data).read("val") if is_scored(sample := frame.load())]
    networks = {path: _network(path) for path in paths}
    found: dict[Path, dict[str, list[Any]]] = {
        path: {name: [] for name in (*VARIANTS, "covered")} for path in paths
    }
    times: dict[Path, dict[str, list[float]]] = {path: {"network_ms": [], "post_ms": []} for path in paths}
    for number, sample in enumerate(samples):
        for path, network in networks.items():
            curves = _timed(times[path]["network_ms"], network, sample.image)
            for name, steps in VARIANTS.items():
                found[path][name].append(
                    _timed(times[path]["post_ms"] if steps is WHOLE else [], curves, steps)
                )
            found[path]["covered"].append(network(_covered(sample, number))(WHOLE))
    report: dict[str, Any] = {"frames": len(samples)}
    # Rows where both lanes are absent count as correct, so even another frame's lanes score.
    report["blind"] = summarise((samples[number - 1].curves, sample) for number, sample in enumerate(samples))
    for path in paths:
        weights = [
            each for name, each in Checkpoint.load(path).tensors.items() if name.endswith(("weight", "bias"))
        ]
        report[str(path)] = (
            {"parameters": sum(each.size for each in weights)}
            | {name: np.mean(each) for name, each in times[path].items()}
            | {name: summarise(zip(each, samples, strict=True)) for name, each in found[path].items()}
        )
    return report


def video(path: Path, model: Path) -> dict[str, Any]:
    find, frames = load_finder(model), Video(path)
    tracker, seen = LaneTracker(frames.rate), {"single_frames": [], "tracked": []}
    for image in frames:
        curves, _ = find(image)
        seen["single_frames"].append(Lanes.of(curves, frames.size))
        seen["tracked"].append(tracker.update(curves, frames.size))

    def summary(lanes: list[Lanes]) -> dict[str, Any]:
        offsets = [each.ego.offset for each in lanes if each.ego]
        return {
            "frames": len(lanes),
            "with_ego_lane": len(offsets),
            "warnings": sum(each.departure is not None for each in lanes),
            "count_changes": int(np.count_nonzero(np.diff([len(each.curves) for each in lanes]))),
            "offset_range": [min(offsets), max(offsets)] if offsets else None,
            "mean_offset_step": np.abs(np.diff(offsets)).mean() if len(offsets) > 1 else None,
        }

    return {name: summary(lanes) for name, lanes in seen.items()}


def main() -> None:
    jobs = {job.__name__: job for job in (labels, clustering, models, video)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=jobs)
    parser.add_argument("paths", nargs="+", type=Path)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    print(json.dumps(jobs[arguments.what](*arguments.paths), indent=2))


if __name__ == "__main__":
    main()
