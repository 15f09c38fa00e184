"""Masks drawn from polygons, Bezier curves and run lengths."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from wayside.perception.config import Size
from wayside.perception.data.frame import Floats
from wayside.perception.data.images import MAX_PIXELS, Mask, Pixels, resize_mask

Points = NDArray[np.float64]

_SUBPIXEL_BITS = 4
_FURTHEST_VERTEX = 1e6
_STEPS = np.linspace(0, 1, 17)[1:, None]
_BEZIER_WEIGHTS = np.array([1, 3, 3, 1]) * _STEPS ** np.arange(4) * (1 - _STEPS) ** np.arange(3, -1, -1)
# Shares of the picture's width. The benchmark's strokes are 8 pixels of 1280.
_LANE_WIDTH = 8 / 1280
_WIDEST_MARKING = 0.05
_TRACED_ONCE = ("road curb", "crosswalk")


def _fixed_point(points: ArrayLike) -> list[NDArray[np.int32]]:
    return [np.round(np.multiply(points, 1 << _SUBPIXEL_BITS)).astype(np.int32)]


def fill(canvas: Pixels, outline: ArrayLike, colour: ArrayLike) -> None:
    """Smooth edges on a colour picture, hard ones on a label map."""
    edges = cv2.LINE_AA if canvas.ndim == 3 else cv2.LINE_8
    cv2.fillPoly(canvas, _fixed_point(outline), np.ravel(colour).tolist(), edges, _SUBPIXEL_BITS)


def stroke(labels: Pixels, points: ArrayLike, label: int, thickness: int) -> None:
    cv2.polylines(labels, _fixed_point(points), False, [label], thickness, cv2.LINE_8, _SUBPIXEL_BITS)


@dataclass(frozen=True, slots=True)
class Curve:
    vertices: Floats
    letters: str
    """One for each vertex. L ends a straight piece; C begins a cubic Bezier piece of three vertices."""
    closed: bool
    kind: str = ""
    """A lane's type, such as `single white`."""
    across: bool = False
    """Whether it runs across the road, as a stop line does."""

    @classmethod
    def of(
        cls, vertices: ArrayLike, letters: str = "", closed: bool = True, kind: str = "", across: bool = False
    ) -> "Curve":
        points = np.array(vertices, np.float64)
        if points.shape[1:] != (2,) or not np.abs(points).max() < _FURTHEST_VERTEX:
            raise ValueError("a polygon's vertices must be pairs of finite numbers")
        return cls(points.astype(np.float32), letters.upper(), closed, kind, across)

    def points(self) -> Points:
        vertices = np.vstack([self.vertices, self.vertices[: self.closed]], dtype=np.float64)
        pieces, index = [vertices[:1]], 1
        while index < len(vertices):
            curved = self.letters[index : index + 1] == "C" and index + 3 <= len(vertices)
            pieces.append(
                _BEZIER_WEIGHTS @ vertices[index - 1 : index + 3] if curved else vertices[index, None]
            )
            index += 3 if curved else 1
        return np.vstack(pieces)


@dataclass(frozen=True, slots=True)
class Runs:
    """COCO's run lengths: down each column in turn, beginning with background."""

    lengths: NDArray[np.int64]
    size: Size

    @classmethod
    def of(cls, counts: str | Sequence[int], height: int, width: int) -> "Runs":
        lengths = np.array(_unpack(counts) if isinstance(counts, str) else counts, np.int64)
        if not 0 < height * width <= MAX_PIXELS or lengths.min() < 0 or lengths.sum() != height * width:
            raise ValueError(f"its run lengths do not make a mask of {width}x{height}")
        return cls(lengths, Size(width, height))

    def mask(self) -> Mask:
        return np.ascontiguousarray(
            np.repeat(np.arange(len(self.lengths)) % 2 == 1, self.lengths).reshape(self.size).T
        )


def _unpack(text: str) -> list[int]:
    """Five bits a character, signed, and from the fourth on the difference to the last run of that colour."""
    lengths: list[int] = []
    value = shift = 0
    for code in (ord(character) - 48 for character in text):
        value, shift = value | (code & 31) << shift, shift + 5
        if not code & 32:
            value -= (1 << shift) if code & 16 else 0
            lengths.append(value + (lengths[-2] if len(lengths) > 2 else 0))
            value = shift = 0
    return lengths


Shape = Curve | Runs


def draw_shapes(shapes: Sequence[Shape], size: Size, scale: ArrayLike = 1.0) -> Mask:
    """Closed curves are filled. Open ones are lanes, drawn as the benchmark draws them."""
    canvas = np.zeros((size.height, size.width), np.uint8)
    edges = []
    for shape in shapes:
        if isinstance(shape, Runs):
            canvas |= resize_mask(shape.mask(), size)
        elif shape.closed:
            fill(canvas, shape.points() * np.asarray(scale) - 0.5, 1)
        else:
            edges.append((shape.kind, shape.points() * np.asarray(scale) - 0.5))
    for _, line in centre_lines(edges, size.width):
        stroke(canvas, line, 1, max(1, round(size.width * _LANE_WIDTH)))
    return canvas > 0


def centre_lines(edges: Sequence[tuple[str, Points]], width: int) -> list[tuple[str, Points]]:
    """BDD100K traces both edges of a marking. Each close pair of one kind becomes its mean; the rest stay."""
    even = [_evenly_spaced(points) for _, points in edges]
    pairs = []
    for first, second in combinations(range(len(edges)), 2):
        if edges[first][0] == edges[second][0] and edges[first][0] not in _TRACED_ONCE:
            for other in (even[second], even[second][::-1]):
                gap = np.linalg.norm(even[first] - other, axis=1).mean()
                if gap < _WIDEST_MARKING * width:
                    pairs.append((gap, first, second, (even[first] + other) / 2))
    single, lines = set(range(len(edges))), []
    for _, first, second, mean in sorted(pairs, key=lambda pair: pair[0]):
        if {first, second} <= single:
            single -= {first, second}
            lines.append((edges[first][0], mean))
    return lines + [edges[index] for index in sorted(single)]


def _evenly_spaced(points: Points, count: int = 48) -> Points:
    along = np.r_[0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()]
    return np.column_stack([np.interp(np.linspace(0, along[-1], count), along, axis) for axis in points.T])
