"""What defines a lane model apart from its weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from wayside.errors import InputError
from wayside.perception.config import Size, parse_size

KIND = "lanes"
NETWORKS = ("dsnet", "segnet")
DEFAULT_SIZE = Size(320, 192)
COLOURS = 3
"""A network paints each lane in a colour of its own, with this many channels."""
COLOUR_RADIUS, COLOUR_DISTANCE = 0.5, 3.0
"""Training draws a lane's pixels to within this radius of its colour, and two lanes this far apart."""


@dataclass(frozen=True)
class LaneConfig:
    network: str = NETWORKS[0]
    image_size: Size = DEFAULT_SIZE

    def __post_init__(self) -> None:
        if self.network not in NETWORKS:
            raise InputError(f"the lane model is {' or '.join(NETWORKS)}, not {self.network!r}")

    def to_json(self) -> dict[str, Any]:
        return {"kind": KIND, "model": self.network, "image_size": str(self.image_size)}

    @classmethod
    def from_json(cls, config: Mapping[str, Any], source: object) -> "LaneConfig":
        """`source` is the file that `config` came from, for messages."""
        if config.get("kind") != KIND:
            raise InputError(f"{source} holds a model of kind {config.get('kind')!r}, not a lane model")
        return cls(str(config.get("model")), parse_size(str(config.get("image_size"))))
