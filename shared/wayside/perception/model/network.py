"""One trunk with three heads."""

import copy
from collections.abc import Collection

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from wayside.perception.config import HEADS, ModelConfig, Size
from wayside.perception.data.frame import Floats
from wayside.perception.data.images import Pixels
from wayside.perception.model.device import best_device, network_input
from wayside.perception.model.heads import BoxHead, MaskHead, cell_grid, decode_boxes
from wayside.perception.model.layers import Conv
from wayside.perception.model.trunk import SHAPES, Trunk


class PerceptionModel(nn.Module):
    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        shape = SHAPES[config.preset]
        fine, middle, _ = shape.pyramid_widths
        self.trunk = Trunk(shape)
        self.boxes = BoxHead(shape.pyramid_widths, len(config.classes))
        self.drivable = MaskHead(middle, 32, prior=0.17)
        self.lanes = MaskHead(fine, shape.lane_width, prior=0.02)

    def forward(self, images: Tensor, heads: Collection[str] = HEADS) -> dict[str, Tensor]:
        """RGB (batch, 3, height, width) in 0..1 to the raw outputs of `heads`; the others do not run.

        boxes (batch, cells, 4 + classes); drivable (batch, 1, height / 2, width / 2) logits;
        lanes (batch, 1, height, width) logits.
        """
        pyramid = self.trunk(images)
        inputs = {"boxes": pyramid, "drivable": pyramid[1], "lanes": pyramid[0]}
        return {head: self.get_submodule(head)(inputs[head]) for head in heads}


def build_model(config: ModelConfig, seed: int = 0) -> PerceptionModel:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return PerceptionModel(config)


class DeployedModel(nn.Module):
    """A frozen copy for inference and export: BatchNorm folded in, boxes decoded, masks at full size."""

    cells: Tensor
    shrinkage: Tensor

    def __init__(self, model: PerceptionModel) -> None:
        super().__init__()
        self.model = copy.deepcopy(model).eval().requires_grad_(False)
        for block in [module for module in self.model.modules() if isinstance(module, Conv)]:
            block.conv = fuse_conv_bn_eval(block.conv, block.bn)
            block.add_module("bn", nn.Identity())
        self.outer, self.inner = model.config.image_size, model.config.working_size
        device = model.trunk.mean.device
        self.register_buffer("cells", cell_grid(self.inner.height, self.inner.width, device))
        ratios = [outer / inner for outer, inner in zip(self.outer, self.inner, strict=True)]
        self.register_buffer("shrinkage", torch.tensor(ratios * 2, device=device))
        self.eval()

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Corners (batch, cells, 4), scores (batch, cells, classes), drivable and lane logits."""
        magnified = self.inner != self.outer
        raw = self.model(_resized(images, self.inner) if magnified else images)
        boxes, drivable, lanes = (raw[head].float() for head in HEADS)
        return (
            decode_boxes(boxes[..., :4], self.cells) * self.shrinkage,
            boxes[..., 4:].sigmoid(),
            _resized(drivable, self.outer),
            _resized(lanes, self.outer) if magnified else lanes,
        )


def _resized(maps: Tensor, size: Size) -> Tensor:
    resized: Tensor = functional.interpolate(maps, (size.height, size.width), mode="bilinear")
    return resized


class TorchNetwork:
    """A `Network` for the predictor, in float32, on a GPU where there is one."""

    def __init__(self, model: PerceptionModel) -> None:
        self.device = best_device()
        self.deployed = DeployedModel(model).to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.inference_mode()
    def __call__(self, image: Pixels) -> list[Floats]:
        outputs = self.deployed(network_input(torch.from_numpy(image)[None], self.device))
        return [output.cpu().numpy() for output in outputs]
