"""From a cluster's pixels to a smooth curve x(y) that runs on through its gaps and ignores stray pixels."""

from collections.abc import Iterator

import numpy as np

from wayside.perception.config import Size
from wayside.perception.data.frame import Indices
from wayside.perception.data.images import Mask
from wayside.perception.data.shapes import Points
from wayside.sharing.kernel import kernel, reads

_TOLERANCE = 0.008
"""Of the map's width, square to the curve: a pixel further off is stray."""
_STIFFNESS = 0.15
"""The curve is averaged over this share of the rows up to its far end: perspective sharpens far bends."""
_FEWEST_ROWS = 0.045
"""Of the map's height."""
_LONGEST_GAP = 2.0
"""In lengths of the stretch that lies beyond it, so that a curve never reaches out for a stray spot."""
_CHORDS, _REFITS = 12, 8
_MOST_CURVES_IN_A_CLUSTER = 3
_X, _Y, _WEIGHT, _HALF_WIDTH = range(4)


def fit_curves(pixels: Indices, weights: Points, clusters: Indices, size: Size) -> Iterator[list[Points]]:
    """Each cluster's curves, with a point in each of their rows. `pixels` are rising places in the map."""
    runs, owners = _runs(pixels, weights, clusters, size.width)
    fewest = max(3, round(_FEWEST_ROWS * size.height))
    for cluster in np.flatnonzero(np.bincount(owners) >= fewest):
        left, curves = runs[owners == cluster], []
        # What a curve leaves over may be a second lane that the clustering took for the same.
        for _ in range(_MOST_CURVES_IN_A_CLUSTER):
            curve, used, rows = _fit(left, _TOLERANCE * size.width)
            if rows >= fewest:
                curves.append(curve)
            if len(left := left[~used]) < fewest:
                break
        yield curves


@kernel(reads("int64"), reads("float64"), reads("int64"), "int64")
def _runs(pixels: Indices, weights: Points, clusters: Indices, width: int) -> tuple[Points, Indices]:
    """The centre and the weight of each unbroken stretch of one cluster along a row, and its cluster."""
    runs, owners, count = np.empty((len(pixels), 4)), np.empty(len(pixels), np.int64), 0
    start, total, moment, peak = 0, 0.0, 0.0, 0.0
    for index in range(len(pixels)):
        column, weight = pixels[index] % width, weights[index]
        total, moment, peak = total + weight, moment + weight * column, max(peak, weight)
        following = min(index + 1, len(pixels) - 1)
        at_side = column == width - 1
        if at_side or pixels[following] != pixels[index] + 1 or clusters[following] != clusters[index]:
            # Where the picture's side cuts a stretch short, its centre says little.
            cut = at_side or pixels[start] % width == 0
            runs[count, _X], runs[count, _Y] = moment / total, pixels[index] // width
            runs[count, _WEIGHT], owners[count] = peak * (0.2 if cut else 1), clusters[index]
            runs[count, _HALF_WIDTH] = (index - start) / 2
            start, total, moment, peak, count = index + 1, 0.0, 0.0, 0.0, count + 1
    return runs[:count], owners[:count]


@kernel(reads("float64"), reads("float64"), "int64")
def _smooth(sums: Points, weights: Points, far_end: int) -> Points:
    """Whittaker's smoother: least squares plus a penalty on the squared second differences.

    Rows without weight come out as a cubic between their neighbours, and straight beyond the ends. The
    system has five diagonals, and is solved in one sweep each way.
    """
    count = len(sums)
    main, first, second, values = np.zeros((4, count + 2))
    for row in range(count):
        main[row] += weights[row] + 1e-9
        values[row] += sums[row]
        if row < count - 2:
            penalty = (1 + _STIFFNESS * max(0, row - far_end)) ** 4
            main[row], main[row + 1], main[row + 2] = (
                main[row] + penalty,
                main[row + 1] + 4 * penalty,
                main[row + 2] + penalty,
            )
            first[row], first[row + 1], second[row] = (
                first[row] - 2 * penalty,
                first[row + 1] - 2 * penalty,
                penalty,
            )
        near, far = first[row] / main[row], second[row] / main[row]
        main[row + 1] -= near * first[row]
        first[row + 1] -= near * second[row]
        main[row + 2] -= far * second[row]
        values[row + 1] -= near * values[row]
        values[row + 2] -= far * values[row]
    for row in range(count - 1, -1, -1):
        values[row] = (values[row] - first[row] * values[row + 1] - second[row] * values[row + 2]) / main[row]
    return values[:count]


@kernel(reads("float64", 2), "float64")
def _best_chord(runs: Points, tolerance: float) -> tuple[float, float]:
    """The slope and intercept of the line through two of the runs that most others lie on."""
    best, found, stride = -1.0, (0.0, runs[0, _X]), max(1, len(runs) // _CHORDS)
    for first in range(0, len(runs), stride):
        for second in range(first + stride, len(runs), stride):
            rise = runs[second, _Y] - runs[first, _Y]
            if rise > 0:
                slope = (runs[second, _X] - runs[first, _X]) / rise
                intercept, support = runs[first, _X] - slope * runs[first, _Y], 0.0
                reach = tolerance**2 * (1 + slope**2)
                for run in range(len(runs)):
                    miss = runs[run, _X] - slope * runs[run, _Y] - intercept
                    support += runs[run, _WEIGHT] * max(0.0, 1 - miss**2 / reach)
                if support > best:
                    best, found = support, (slope, intercept)
    return found


@kernel(reads("float64"), "int64", "int64")
def _trimmed(weights: Points, end: int, other_end: int) -> int:
    """`end`, moved inwards past rows without weight, and past stretches too short for the gap behind them."""
    step, stretch, gap = 1 if other_end > end else -1, 0, 0
    total = 0
    for row in range(end, other_end + step, step):
        total += weights[row] > 0
    for row in range(end, other_end + step, step):
        if weights[row]:
            if not stretch or (gap > _LONGEST_GAP * stretch and 2 * stretch <= total):
                end, total, stretch = row, total - stretch, 0
            stretch, gap = stretch + 1, 0
        else:
            gap += 1
    return end


@kernel(reads("float64", 2), "float64")
def _fit(runs: Points, tolerance: float) -> tuple[Points, Mask, int]:
    """The curve, which runs lie on it, and in how many rows. It starts straight, and bends as it grows."""
    top = int(runs[0, _Y])
    count = int(runs[-1, _Y]) - top + 2
    slope, intercept = _best_chord(runs, tolerance)
    places, used, weights = np.empty(count), np.zeros(len(runs), np.bool_), np.zeros(count)
    for row in range(count):
        places[row] = slope * (row + top) + intercept
    first = last = 0
    for _ in range(_REFITS):
        sums, weights = np.zeros(count), np.zeros(count)
        for run in range(len(runs)):
            row = int(runs[run, _Y]) - top
            reach = tolerance * np.sqrt(1 + (places[row + 1] - places[row]) ** 2)
            miss = abs(runs[run, _X] - places[row])
            used[run] = miss < reach + runs[run, _HALF_WIDTH]
            weight = used[run] * runs[run, _WEIGHT] / (1 + (miss / reach) ** 2)
            weights[row] += weight
            sums[row] += weight * runs[run, _X]
        first = _trimmed(weights, 0, count - 1)
        last = _trimmed(weights, count - 1, first)
        for row in range(count):
            if not first <= row <= last:
                sums[row] = weights[row] = 0
        places = _smooth(sums, weights, first)
    curve, rows = np.empty((last - first + 1, 2)), 0
    for row in range(first, last + 1):
        curve[row - first, _X], curve[row - first, _Y], rows = (
            places[row],
            top + row,
            rows + (weights[row] > 0),
        )
    for run in range(len(runs)):
        used[run] &= first <= runs[run, _Y] - top <= last
    return curve, used, rows
