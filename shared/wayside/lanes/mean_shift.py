"""Mean-shift with a flat kernel: scikit-learn's `MeanShift(bin_seeding=True)`, compiled."""

import numpy as np
from numpy.typing import NDArray

from wayside.perception.data.frame import Floats, Indices
from wayside.sharing.kernel import kernel, reads, writes

_MOST_SHIFTS = 300
_SETTLED_BELOW = 1e-3
"""Of the bandwidth."""

Doubles = NDArray[np.float64]


def mean_shift(points: Floats | Doubles, bandwidth: float) -> Indices:
    """The cluster of each of `points` (count, dimensions), from 0 for the densest."""
    if not len(points):
        return np.zeros(0, np.int64)
    planes = np.ascontiguousarray(points.T, np.float64)
    seeds = _occupied_bins(planes, bandwidth)
    modes, counts = _climb(planes, seeds if len(seeds) < len(points) else planes.T.copy(), bandwidth)
    order = np.lexsort((*modes.T[::-1], counts))[::-1]
    return _nearest_peak(planes, modes[order[counts[order] > 0]], bandwidth)


def _occupied_bins(planes: Doubles, bandwidth: float) -> Doubles:
    bins = np.rint(planes / bandwidth)
    # Neighbouring pixels mostly share a bin, so dropping repeats first leaves little to sort.
    bins = _without_repeats(bins)
    return np.ascontiguousarray(_without_repeats(bins[:, np.lexsort(bins)]).T * bandwidth)


def _without_repeats(columns: Doubles) -> Doubles:
    return columns[:, np.concatenate([[True], (columns[:, 1:] != columns[:, :-1]).any(0)])]


@kernel(reads("float64", 2), reads("float64"), writes("float64"))
def _measure(planes: Doubles, centre: Doubles, squares: Doubles) -> None:
    squares[:] = 0
    for axis in range(len(planes)):
        plane, middle = planes[axis], centre[axis]
        for point in range(len(squares)):
            squares[point] += (plane[point] - middle) ** 2


@kernel(reads("float64", 2), reads("float64", 2), "float64")
def _climb(planes: Doubles, seeds: Doubles, bandwidth: float) -> tuple[Doubles, Indices]:
    """Where each seed settles, and how many points lie within the bandwidth there."""
    modes, counts = seeds.copy(), np.zeros(len(seeds), np.int64)
    squares, reach = np.empty(planes.shape[1]), bandwidth**2
    for seed in range(len(seeds)):
        for _ in range(_MOST_SHIFTS + 1):
            _measure(planes, modes[seed], squares)
            count, moved = 0, 0.0
            for point in range(len(squares)):
                count += squares[point] <= reach
            counts[seed] = count
            if not count:
                break
            for axis in range(len(planes)):
                plane, total = planes[axis], 0.0
                for point in range(len(squares)):
                    total += plane[point] * (squares[point] <= reach)
                moved += (total / count - modes[seed, axis]) ** 2
                modes[seed, axis] = total / count
            if moved <= _SETTLED_BELOW**2 * reach:
                break
    return modes, counts


@kernel(reads("float64", 2), reads("float64", 2), "float64")
def _nearest_peak(planes: Doubles, modes: Doubles, bandwidth: float) -> Indices:
    """`modes` come densest first. One within the bandwidth of a denser peak is no peak."""
    labels, least = np.zeros(planes.shape[1], np.int64), np.full(planes.shape[1], np.inf)
    squares, between, mode_planes = np.empty(planes.shape[1]), np.empty(len(modes)), modes.T.copy()
    absorbed, peaks = np.zeros(len(modes), np.bool_), 0
    for mode in range(len(modes)):
        if not absorbed[mode]:
            _measure(mode_planes, modes[mode], between)
            absorbed |= between <= bandwidth**2
            _measure(planes, modes[mode], squares)
            for point in range(len(squares)):
                if squares[point] < least[point]:
                    least[point], labels[point] = squares[point], peaks
            peaks += 1
    return labels
