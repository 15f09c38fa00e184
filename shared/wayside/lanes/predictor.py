"""Pictures of any size in, lane curves out."""

import copy
import time
from dataclasses import dataclass
from pathlib import Path

import torch

from wayside.lanes.instances import USUAL, PostProcessing, find_lanes
from wayside.lanes.networks import HEAD, LaneModel, load_lane_model
from wayside.perception.config import Size
from wayside.perception.data.frame import Floats
from wayside.perception.data.images import Pixels, as_picture, resize, size_of
from wayside.perception.data.shapes import Points
from wayside.perception.model.device import best_device, network_input


@dataclass(frozen=True)
class LaneMaps:
    """A network's answer for one picture of `size`, at its own resolution."""

    size: Size
    logits: Floats
    colours: Floats
    network_seconds: float

    def curves(self, steps: PostProcessing = USUAL) -> list[Points]:
        return find_lanes(self.logits, self.colours, self.size, steps)


class LanePredictor:
    def __init__(self, model: LaneModel) -> None:
        """Of the weights as they are now: later training does not reach it."""
        self.config, self._device = model.config, best_device()
        self._model = copy.deepcopy(model).eval().to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @classmethod
    def load(cls, path: Path | str) -> "LanePredictor":
        return cls(load_lane_model(Path(path)))

    @torch.inference_mode()
    def __call__(self, image: Pixels | Path | str) -> LaneMaps:
        """`image` is a file, or RGB bytes (height, width, 3). It is stretched to the network's size."""
        image = as_picture(image)
        batch = torch.tensor(resize(image, self.config.image_size))[None]
        started = time.perf_counter()
        maps = self._model(network_input(batch, self._device))[HEAD][0].permute(1, 2, 0).cpu().numpy()
        return LaneMaps(size_of(image), maps[..., 0], maps[..., 1:], time.perf_counter() - started)
