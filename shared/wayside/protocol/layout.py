"""How a model's tensors map to the one vector that is shared, segment by segment."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Self

import ml_dtypes
import numpy as np
from pydantic import Field, model_validator

from wayside.checkpoint import Tensors, is_real
from wayside.errors import InputError
from wayside.protocol.grouping import group_by_module
from wayside.protocol.wire import Stored
from wayside.sharing.field import segment_slices
from wayside.sharing.fixed_point import Reals
from wayside.sharing.sketch import MIN_BUCKETS, MIN_ROWS, MIN_SEGMENT, SketchShape, most_numbers

TRUNK, STATISTICS = "trunk", "statistics"
STEM = "stem"
"""If a task names its first layers so, they keep their own statistics, which is where a bad sensor shows."""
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
    tied: dict[str, str] = Field(default_factory=dict)
    """Further names of those tensors, each with the name under which it travels."""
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
        if not self.tensors.keys() >= set(self.tied.values()):
            raise ValueError(f"{self.name} ties a name to a tensor that it does not hold")
        return self


def plan_segments(
    tensors: Tensors,
    heads: Mapping[str, Sequence[str]],
    frozen: Collection[str] = (),
    tied: Mapping[str, str] | None = None,
) -> list[Segment]:
    """The trunk, each head and the statistics. Without `heads`, the model's own modules stand in for them.

    Tensors that are frozen, of integers, or not finite, as an attention mask is, stay as they are and are in
    no segment. `tied` gives each further name of a tensor with its first, so that it is in one only.
    """
    tied, left_out = tied or {}, {*frozen, *(tied or ())}
    shared = {
        name: tensor.size
        for name, tensor in tensors.items()
        if name not in left_out and is_real(tensor) and np.isfinite(tensor).all()
    }
    if (total := sum(shared.values())) < MIN_SEGMENT:
        advice = "; unfreeze more of it" if frozen else ""
        raise InputError(
            f"the model has {total} values to share; a sketch hides no fewer than {MIN_SEGMENT}{advice}"
        )
    weights = {name: size for name, size in shared.items() if not _is_statistic(name)}
    head_of = _named_heads(weights, heads) if heads else _found_heads(weights)
    head_of |= {name: STEM for name in shared if name.startswith(tuple(heads.get(STEM, ())))}
    groups: dict[str, dict[str, int]] = {name: {} for name in (TRUNK, *heads, *head_of.values(), STATISTICS)}
    for name, size in shared.items():
        groups[head_of.get(name, STATISTICS)][name] = size
    sizes = {name: sum(group.values()) for name, group in groups.items()}
    largest = max(sizes, key=sizes.__getitem__)
    for name, size in sizes.items():
        if size < MIN_SEGMENT and name != largest:
            groups[largest] |= groups.pop(name)
    return [_segment(name, group, tied) for name, group in groups.items()]


def _named_heads(weights: Collection[str], heads: Mapping[str, Sequence[str]]) -> dict[str, str]:
    return {
        name: next((head for head, prefixes in heads.items() if name.startswith(tuple(prefixes))), TRUNK)
        for name in weights
    }


def _found_heads(weights: Mapping[str, int]) -> dict[str, str]:
    groups = group_by_module(weights, MAX_SEGMENTS - 1)  # The statistics may need one.
    return {name: head if len(groups) > 1 else TRUNK for head, names in groups.items() for name in names}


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
            np.subtract(new, old, out=update[place], dtype=np.promote_types(old.dtype, np.float32))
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
        limits = ml_dtypes.finfo(old.dtype)  # type: ignore[no-untyped-call]
        lowest = limits.tiny if name.endswith(_VARIANCE) else limits.min
        result[name] = np.asarray(np.clip(new, float(lowest), float(limits.max)), old.dtype)
    return result | {name: result[first] for segment in segments for name, first in segment.tied.items()}


def _places(segments: Sequence[Segment]) -> Iterator[tuple[str, slice]]:
    tensors = [item for segment in segments for item in sorted(segment.tensors.items())]
    return zip((name for name, _ in tensors), segment_slices([size for _, size in tensors]), strict=True)


def _is_statistic(name: str) -> bool:
    return name.endswith((_MEAN, _VARIANCE))


def _logarithm(variances: Reals) -> Reals:
    return np.log(np.maximum(variances.astype(np.float64), _SMALLEST_VARIANCE))


def _segment(name: str, tensors: dict[str, int], tied: Mapping[str, str]) -> Segment:
    first = math.sqrt(
        sum(
            size * (_FIRST_STATISTIC_CHANGE if _is_statistic(tensor) else _FIRST_WEIGHT_CHANGE) ** 2
            for tensor, size in tensors.items()
        )
    )
    return Segment(
        name=name,
        tensors=tensors,
        tied={further: original for further, original in tied.items() if original in tensors},
        sketch_rows=MIN_ROWS,
        sketch_buckets=most_numbers(sum(tensors.values())) // MIN_ROWS,
        first_bound=first,
        bound_floor=first * _FLOOR,
        bound_ceiling=first * _CEILING,
    )
