"""What defines a model apart from its weights."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from wayside.errors import InputError

KIND = "perception"
PRESETS = ("nano", "base")
HEADS = ("boxes", "drivable", "lanes")
VEHICLE = "vehicle"
COARSEST_STRIDE = 32
_SMALLEST_SIDE, _LARGEST_SIDE = 64, 2048


class Size(NamedTuple):
    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"

    def fitted_into(self, bounds: "Size") -> "Size":
        """The largest size of this shape that `bounds` holds."""
        scale = min(bounds.width / self.width, bounds.height / self.height)
        return Size(max(1, round(self.width * scale)), max(1, round(self.height * scale)))

    def in_whole_cells(self, across: float, down: float) -> "Size":
        """The size nearest to this one, so scaled, that the network can take."""
        sides = self.width * across, self.height * down
        return Size(*(max(2, round(side / COARSEST_STRIDE)) * COARSEST_STRIDE for side in sides))

    def has_shape_of(self, other: "Size") -> bool:
        """Whether one is a resized copy of the other, allowing for rounding."""
        return abs(self.width * other.height / (self.height * other.width) - 1) < 0.02


DEFAULT_SIZES = {"nano": Size(320, 192), "base": Size(640, 384)}
DEFAULT_MAGNIFICATIONS = {"nano": 1.0, "base": 1.2}


def parse_size(text: str) -> Size:
    match = re.fullmatch(r"(\d{1,6})\s*[xX\u00d7]\s*(\d{1,6})", text.strip())
    if not match:
        raise InputError(f"an image size is WIDTHxHEIGHT, such as 320x192, not {text!r}")
    size = Size(int(match[1]), int(match[2]))
    if any(side % COARSEST_STRIDE or not _SMALLEST_SIDE <= side <= _LARGEST_SIDE for side in size):
        raise InputError(
            f"each side of the image size must be a multiple of {COARSEST_STRIDE} "
            f"from {_SMALLEST_SIDE} to {_LARGEST_SIDE}, which {size} is not"
        )
    return size


def parse_classes(text: str) -> tuple[str, ...]:
    classes = tuple(name.strip().lower() for name in text.split(","))
    if not all(classes) or len(set(classes)) != len(classes):
        raise InputError(f"box classes are distinct names between commas, such as car,person, not {text!r}")
    return classes


@dataclass(frozen=True)
class ModelConfig:
    preset: str = "nano"
    image_size: Size = DEFAULT_SIZES["nano"]
    classes: tuple[str, ...] = (VEHICLE,)
    magnification: float = 1.0
    """At inference the network first enlarges its input by about this much, to find small vehicles."""

    def __post_init__(self) -> None:
        if self.preset not in PRESETS:
            raise InputError(f"the model is {' or '.join(PRESETS)}, not {self.preset!r}")
        if not 1 <= self.magnification <= 2:
            raise InputError(f"the magnification is from 1 to 2, not {self.magnification}")

    @property
    def working_size(self) -> Size:
        return self.image_size.in_whole_cells(self.magnification, self.magnification)

    def to_json(self) -> dict[str, Any]:
        return {
            "kind": KIND,
            "model": self.preset,
            "image_size": str(self.image_size),
            "classes": list(self.classes),
            "magnification": self.magnification,
        }

    @classmethod
    def from_json(cls, config: Mapping[str, Any], source: object) -> "ModelConfig":
        """`source` is the file that `config` came from, for messages."""
        if config.get("kind") != KIND:
            advice = "; `wayside lanes predict` runs it" if config.get("kind") == "lanes" else ""
            raise InputError(
                f"{source} holds a model of kind {config.get('kind')!r}, not a {KIND} model{advice}"
            )
        try:
            size, classes = parse_size(config["image_size"]), tuple(config["classes"])
            return cls(config["model"], size, classes, config.get("magnification", 1.0))
        except (KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{source} has an incomplete configuration: {error!r}") from error
