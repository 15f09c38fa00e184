"""A lane model's TuSimple scores on labelled frames of any source."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from wayside.errors import InputError
from wayside.lanes.frames import LaneFrame, LaneSample
from wayside.lanes.score import Score, score_frame
from wayside.perception.data.frame import Progress, no_progress
from wayside.perception.data.images import Pixels
from wayside.perception.data.shapes import Points

_MOST_LANES = 5
METRICS = tuple(f"tusimple_{name}" for name in Score._fields)


def is_scored(sample: LaneSample) -> bool:
    """TuSimple's rules give a frame without lanes no accuracy, and one with over five more than 100 %."""
    return 1 <= len(sample.record(sample.curves).lanes) <= _MOST_LANES


def summarise(found: Iterable[tuple[Sequence[Points], LaneSample]]) -> dict[str, float]:
    """`METRICS`, and the share of frames with the right number of lanes, in percent."""
    rows = []
    for curves, sample in found:
        predicted, truth = sample.record(curves), sample.record(sample.curves)
        rows.append([*score_frame(predicted, truth), len(predicted.lanes) == len(truth.lanes)])
    if not rows:
        raise InputError(f"none of the frames to score has from 1 to {_MOST_LANES} lanes")
    return dict(zip((*METRICS, "right_count"), (100 * np.mean(rows, 0)).tolist(), strict=True))


def evaluate(
    find: Callable[[Pixels], Sequence[Points]], frames: Sequence[LaneFrame], progress: Progress = no_progress
) -> dict[str, float]:
    def found() -> Iterable[tuple[Sequence[Points], LaneSample]]:
        for done, frame in enumerate(frames, 1):
            if is_scored(sample := frame.load()):
                yield find(sample.image), sample
            progress(done, len(frames))

    return summarise(found())
