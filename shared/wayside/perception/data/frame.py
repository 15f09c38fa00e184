"""A frame is a cheap description of one labelled picture; loading it gives a sample."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wayside.perception.config import HEADS, VEHICLE, Size
from wayside.perception.data.images import Mask, Pixels, read_image, size_of

Floats = NDArray[np.float32]
Indices = NDArray[np.int64]
Progress = Callable[[int, int], None]
"""Called with (done, total)."""

_SCORING_BOUNDS = Size(640, 640)
_VEHICLES = frozenset({"car", "bus", "truck", "train"})
_ALIASES = {"person": "pedestrian", "bike": "bicycle", "motor": "motorcycle", "van": "car", "caravan": "car"}


def no_progress(done: int, total: int) -> None:
    """The default `Progress`."""


def scoring_size(size: Size) -> Size:
    """Masks are scored at 640x360; a picture of another shape keeps it, with a long side of 640."""
    return size.fitted_into(_SCORING_BOUNDS)


def class_index(category: str, classes: Sequence[str]) -> int | None:
    """The class of that name or a BDD100K alias of it, else `vehicle` for a car, bus, truck or train."""
    if category in classes:
        return classes.index(category)
    category = _ALIASES.get(category, category)
    names = [_ALIASES.get(name, name) for name in classes]
    if category in names:
        return names.index(category)
    return names.index(VEHICLE) if category in _VEHICLES and VEHICLE in names else None


@dataclass(frozen=True, slots=True)
class Boxes:
    corners: Floats
    """(count, 4): x1, y1, x2, y2 in pixels."""
    categories: tuple[str, ...]
    """Lower-case names as labelled, before they are mapped to a model's classes."""
    crowds: frozenset[int] = frozenset()
    """Rows that mark a crowd or a region to ignore, not one object. Only COCO-style scores use them."""

    @classmethod
    def of(cls, rows: Sequence[tuple[str, Sequence[float]]], crowds: Iterable[int] = ()) -> "Boxes":
        corners = np.array([corners for _, corners in rows], np.float32).reshape(-1, 4)
        return cls(corners, tuple(category for category, _ in rows), frozenset(crowds))

    def of_classes(self, classes: Sequence[str], crowds: bool = False) -> tuple[Floats, Indices]:
        """The corners and class indices of the objects, or else of the crowds, that belong to `classes`."""
        indices = [class_index(category, classes) for category in self.categories]
        kept = [
            row for row, index in enumerate(indices) if index is not None and (row in self.crowds) == crowds
        ]
        return self.corners[kept], np.array([indices[row] for row in kept], np.int64)


@dataclass(frozen=True)
class Sample:
    """A task without labels is None, which is not the same as no boxes or an empty mask."""

    image: Pixels
    boxes: Boxes | None = None
    drivable: Mask | None = None
    lanes: Mask | None = None


class Frame(ABC):
    name: str
    attributes: Mapping[str, str]
    """`weather`, `timeofday` and `scene`, where known."""

    @property
    @abstractmethod
    def tasks(self) -> tuple[str, ...]:
        """The heads that this frame has labels for."""

    @abstractmethod
    def load(self) -> Sample: ...


@dataclass
class StoredFrame(Frame):
    """Each label source is a function of the picture's size, which relative labels and curves need."""

    name: str
    path: Path
    attributes: Mapping[str, str]
    boxes: Callable[[Size], Boxes] | None = None
    drivable: Callable[[Size], Mask] | None = None
    lanes: Callable[[Size], Mask] | None = None
    lane_edges: Callable[[Size], list[tuple[str, NDArray[np.float64]]]] | None = None
    """Where the labels trace lanes as polylines, even if mask files give `lanes`."""

    @property
    def tasks(self) -> tuple[str, ...]:
        return tuple(head for head in HEADS if getattr(self, head) is not None)

    def load(self) -> Sample:
        image = read_image(self.path)
        return Sample(image, **{task: getattr(self, task)(size_of(image)) for task in self.tasks})
