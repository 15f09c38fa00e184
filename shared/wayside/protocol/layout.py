"""How a model's tensors map to the one vector that is shared, segment by segment."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from wayside.checkpoint import Tensors
from wayside.errors import InputError
from wayside.protocol.wire import Stored
from wayside.sharing.field import segment_slices
from wayside.sharing.fixed_point import Reals
from wayside.sharing.sketch import MIN_BUCKETS, MIN_ROWS, MIN_SEGMENT, SketchShape, most_numbers

TRUNK, STATISTICS = "trunk", "statistics"
MAX_SEGMENTS = 32

_VARIANCE, _MEAN = "running_var", "running_mean"
# Far below BatchNorm's epsilon, so it changes no output, and a dead channel's logarithm stays finite.
_SMALLEST_VARIANCE = 1e-9
# The root mean square of a generous first update. Statistics start far from their true values.
_FIRST_WEIGHT_CHANGE, _FIRST_STATISTIC_CHANGE = 0.05, 5.0
_FLOOR, _CEILING = 1e-3, 20.0


class Segment(Stored):
    name: str
    tensors: dict[str, int]
    """Each tensor's number of values. They lie in the vector in the order of their names."""
    sketch_rows: int = Field(ge=MIN_ROWS)
    sketch_buckets: int = Field(ge=MIN_BUCKETS)
    first_bound: float
    bound_floor: float = Field(gt=0)
    bound_ceiling: float

    @property
    def size(self) -> int:
        return sum(self.tensors.values())

    @property
    def sketch(self) -> SketchShape:
        return SketchShape(self.size, self.sketch_rows, self.sketch_buckets)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.sketch.numbers > most_numbers(self.size):
            raise ValueError(f"the sketch of {self.name} may hold {most_numbers(self.size)} numbers at most")
        if not self.bound_floor <= self.first_bound <= self.bound_ceiling:
            raise ValueError(f"the first bound of {self.name} lies outside its floor and ceiling")
        return self


def plan_segments(tensors: Tensors, heads: Mapping[str, Sequence[str]]) -> list[Segment]:
    """The trunk, each head and the statistics. Integer tensors are not averaged, so they are in none."""
    groups: dict[str, dict[str, int]] = {name: {} for name in (TRUNK, *heads, STATISTICS)}
    for name, tensor in tensors.items():
        if np.issubdtype(tensor.dtype, np.floating):
            head = next((head for head, prefixes in heads.items() if name.startswith(tuple(prefixes))), TRUNK)
            groups[STATISTICS if _is_statistic(name) else head][name] = tensor.size
    sizes = {name: sum(group.values()) for name, group in groups.items()}
    if (total := sum(sizes.values())) < MIN_SEGMENT:
        raise InputError(f"the model has {total} values; a sketch hides no fewer than {MIN_SEGMENT}")
    largest = max(sizes, key=sizes.__getitem__)
    for name, size in sizes.items():
        if size < MIN_SEGMENT and name != largest:
            groups[largest] |= groups.pop(name)
    return [_segment(name, group) for name, group in groups.items()]


def difference(
    segments: Sequence[Segment], trained: Tensors, base: Tensors, out: Reals | None = None
) -> Reals:
    """A vehicle's update. Variances travel as changes in their logarithm."""
    update = np.empty(sum(segment.size for segment in segments), np.float32) if out is None else out
    with np.errstate(invalid="ignore", over="ignore"):  # The sender refuses what is not finite.
        for name, place in _places(segments):
            new, old = trained[name].reshape(-1), base[name].reshape(-1)
            if name.endswith(_VARIANCE):
                new, old = _logarithm(new), _logarithm(old)
            np.subtract(new, old, out=update[place], dtype=np.float32)
    return update


def flatten(segments: Sequence[Segment], tensors: Tensors) -> Reals:
    """A gradient as a vector, with zeros for the tensors that it lacks."""
    vector = np.zeros(sum(segment.size for segment in segments), np.float32)
    for name, place in _places(segments):
        if name in tensors:
            vector[place] = tensors[name].reshape(-1)
    return vector


def without_statistics(segments: Sequence[Segment], update: Reals) -> Reals:
    """Zeroes them in place. They are measured, not learnt, so momentum must not carry them on."""
    for name, place in _places(segments):
        if _is_statistic(name):
            update[place] = 0
    return update


def apply_update(segments: Sequence[Segment], base: Tensors, update: Reals) -> Tensors:
    result = dict(base)
    for name, place in _places(segments):
        old, change = base[name], update[place].reshape(base[name].shape)
        with np.errstate(over="ignore"):
            new = np.exp(_logarithm(old) + change) if name.endswith(_VARIANCE) else old + change
        # An update within its bound can still push a variance, or a half-precision weight, out of range.
        limits = np.finfo(old.dtype)
        lowest = limits.tiny if name.endswith(_VARIANCE) else limits.min
        result[name] = np.asarray(np.clip(new, lowest, limits.max), old.dtype)
    return result


def _places(segments: Sequence[Segment]) -> Iterator[tuple[str, slice]]:
    tensors = [item for segment in segments for item in sorted(segment.tensors.items())]
    return zip((name for name, _ in tensors), segment_slices([size for _, size in tensors]), strict=True)


def _is_statistic(name: str) -> bool:
    return name.endswith((_MEAN, _VARIANCE))


def _logarithm(variances: Reals) -> Reals:
    return np.log(np.maximum(variances, _SMALLEST_VARIANCE, dtype=np.float64))


def _segment(name: str, tensors: dict[str, int]) -> Segment:
    first = math.sqrt(
        sum(
            size * (_FIRST_STATISTIC_CHANGE if _is_statistic(tensor) else _FIRST_WEIGHT_CHANGE) ** 2
            for tensor, size in tensors.items()
        )
    )
    return Segment(
        name=name,
        tensors=tensors,
        sketch_rows=MIN_ROWS,
        sketch_buckets=most_numbers(sum(tensors.values())) // MIN_ROWS,
        first_bound=first,
        bound_floor=first * _FLOOR,
        bound_ceiling=first * _CEILING,
    )
