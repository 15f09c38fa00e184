"""What one label file says about one frame, whatever its format."""

import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np

from wayside.errors import InputError
from wayside.perception.config import Size
from wayside.perception.data.frame import Boxes
from wayside.perception.data.images import Mask
from wayside.perception.data.layout import FrameName
from wayside.perception.data.shapes import Curve, Points, Shape, draw_shapes

RELATIVE = Size(1, 1)
_FURTHEST = float(np.finfo(np.float32).max)
_DRIVABLE = {
    "drivable",
    "drivable area",
    "direct",
    "alternative",
    "area/drivable",
    "area/alternative",
    "road",
}
_LANES = {"lane", "lanes", "lane line", "lane lines", "lane marking", "crosswalk", "road curb"} | {
    f"{count} {colour}" for count in ("single", "double") for colour in ("white", "yellow", "other")
}


@cache
def task_of(category: str) -> str | None:
    """The head that a category's outlines teach, or None for an area that is not drivable."""
    name = re.sub(r"[_-]", " ", category)
    if name in _DRIVABLE:
        return "drivable"
    if name in _LANES or name.startswith("lane/"):
        return "lanes"
    return None if name.startswith("area/") or name == "background" else "boxes"


def category_name(text: object) -> str:
    """As names are compared: without case or surrounding space."""
    name = "" if text is None else str(text).strip().lower()
    if not name or not name.isprintable():
        raise ValueError(f"{text!r} is not a name")
    return sys.intern(name)


@contextmanager
def blame(place: object) -> Iterator[None]:
    """Turn whatever a malformed label provokes into a message that names where it is."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"{place}: {error} is missing") from error
    except (TypeError, ValueError, AttributeError, IndexError, OverflowError, RecursionError) as error:
        raise InputError(f"{place}: malformed label: {error}") from error


@dataclass(slots=True)
class Annotation:
    path: Path
    name: FrameName
    attributes: Mapping[str, str] = field(default_factory=dict)
    size: Size | None = None
    """What the coordinates refer to, where the file says: a picture's size, or `RELATIVE`."""
    categories: list[str] = field(default_factory=list)
    shapes: dict[str, list[Shape]] = field(default_factory=dict)
    # Packed floats: as Python objects, BDD100K's 1.3 million boxes would take ten times the memory.
    _corners: bytearray = field(default_factory=bytearray)
    _crowds: tuple[int, ...] = ()

    def add_box(self, category: str, corners: Sequence[float], crowd: bool = False) -> None:
        left, top, right, bottom = values = [float(each) for each in corners]
        if not all(abs(each) < _FURTHEST for each in values) or right < left or bottom < top:
            raise ValueError(f"the box {values} needs finite corners, with the top left one first")
        self._crowds += (len(self.categories),) * crowd
        self.categories.append(category)
        self._corners += np.array(values, np.float32).tobytes()

    def add_outline(self, category: str, shapes: Sequence[Shape], crowd: bool = False) -> None:
        """An outline of the road or a lane goes into that mask; one of an object gives its box."""
        task = task_of(category)
        if task == "boxes":
            if curves := [shape.points() for shape in shapes if isinstance(shape, Curve)]:
                points = np.vstack(curves)
                self.add_box(category, [*points.min(0), *points.max(0)], crowd)
        elif task:
            self.shapes.setdefault(task, []).extend(shapes)

    @property
    def tasks(self) -> set[str]:
        return set(self.shapes) | ({"boxes"} if self.categories else set())

    def boxes(self, size: Size) -> Boxes:
        corners = np.frombuffer(self._corners, np.float32).reshape(-1, 4) * np.tile(self._scale(size), 2)
        # Labelling tools overshoot the edge a little; labels made for a larger picture miss it by far.
        stray = np.maximum(corners[:, :2] - size, -corners[:, 2:]) > np.multiply(size, 0.02)
        if stray.any():
            box = corners[stray.any(1)][0].round(1).tolist()
            raise InputError(f"{self.path}: the box {box} of {self.name} lies outside its {size} image")
        inside = corners.clip(0, [*size, *size]).astype(np.float32)
        return Boxes(inside, tuple(self.categories), frozenset(self._crowds))

    def drivable(self, size: Size) -> Mask:
        return draw_shapes(self.shapes.get("drivable", []), size, self._scale(size))

    def lanes(self, size: Size) -> Mask:
        return draw_shapes(self.shapes.get("lanes", []), size, self._scale(size))

    @property
    def traces_lanes(self) -> bool:
        return any(isinstance(shape, Curve) and not shape.closed for shape in self.shapes.get("lanes", []))

    def lane_edges(self, size: Size) -> list[tuple[str, Points]]:
        """The open curves that run along the road, each with its kind."""
        return [
            (shape.kind, shape.points() * self._scale(size) - 0.5)
            for shape in self.shapes.get("lanes", [])
            if isinstance(shape, Curve) and not (shape.closed or shape.across)
        ]

    def _scale(self, size: Size) -> Points:
        if self.size and self.size != RELATIVE and not size.has_shape_of(self.size):
            raise InputError(
                f"{self.path} labels {self.name} as {self.size}, but upright that image is {size}"
            )
        return np.divide(size, self.size or size)
