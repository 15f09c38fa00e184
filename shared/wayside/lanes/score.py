"""TuSimple's accuracy, false positives and false negatives, by the official scorer's rules."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wayside.errors import InputError
from wayside.lanes.tusimple import Record
from wayside.perception.data.shapes import Points

TOLERANCE = 20
_MATCHED_FROM = 0.85
SLOWEST_MILLISECONDS = 200
_MOST_EXTRA_LANES, _COUNTED_LANES = 2, 4
_ABSENT_PLACE = -100


class Score(NamedTuple):
    """Fractions."""

    accuracy: float
    fp: float
    fn: float


def score_frame(predicted: Record, truth: Record) -> Score:
    assert truth.rows is not None
    found, wanted = len(predicted.lanes), len(truth.lanes)
    if found and predicted.lanes.shape[1] != len(truth.rows):
        raise InputError(
            f"the lanes predicted for {truth.raw_file} have {predicted.lanes.shape[1]} values each, "
            f"but its truth has {len(truth.rows)} rows"
        )
    if predicted.milliseconds > SLOWEST_MILLISECONDS or found > wanted + _MOST_EXTRA_LANES:
        return Score(0.0, 0.0, 1.0)
    best = sorted(_best_share(lane, truth.rows, predicted.lanes) for lane in truth.lanes)
    matched = sum(share >= _MATCHED_FROM for share in best)
    missed = wanted - matched
    if wanted > _COUNTED_LANES:
        best, missed = best[1:], max(missed - 1, 0)
    counted = min(max(wanted, 1), _COUNTED_LANES)
    # One prediction may match two true lanes, so the official false count can be negative.
    return Score(sum(best) / counted, (found - matched) / found if found else 0.0, missed / counted)


def _best_share(lane: Points, rows: Points, predictions: Points) -> float:
    """Of all rows, so that one where both lanes are absent counts as correct."""
    if not len(predictions):
        return 0.0
    tolerance = TOLERANCE / np.cos(np.arctan(_slope(lane[lane >= 0], rows[lane >= 0])))
    gaps = np.where(predictions < 0, _ABSENT_PLACE, predictions) - np.where(lane < 0, _ABSENT_PLACE, lane)
    return float((np.abs(gaps) < tolerance).mean(1).max())


def _slope(x: Points, y: Points) -> float:
    if len(x) < 2 or not np.ptp(y):
        return 0.0
    return float((y - y.mean()) @ (x - x.mean()) / np.square(y - y.mean()).sum())


def score(predictions: Sequence[Record], truths: Sequence[Record]) -> Score:
    """The plain mean over frames. Both sides must list the same frames, in any order."""
    by_name, known = {each.raw_file: each for each in predictions}, {each.raw_file for each in truths}
    if unknown := [name for name in by_name if name not in known]:
        raise InputError(f"the truth does not list {unknown[0]}, for which there is a prediction")
    if missing := [each.raw_file for each in truths if each.raw_file not in by_name]:
        raise InputError(f"{len(missing)} of {len(truths)} frames have no prediction, such as {missing[0]}")
    return Score(*np.mean([score_frame(by_name[each.raw_file], each) for each in truths], 0).tolist())
