"""DSNet as a fleet's task."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from torch import Tensor, nn

from wayside.lanes.config import DEFAULT_SIZE, NETWORKS, LaneConfig
from wayside.lanes.evaluate import evaluate
from wayside.lanes.frames import LaneFolder, LaneFrame, generated_lane_frames
from wayside.lanes.networks import HEAD, LaneModel, build_lane_model
from wayside.lanes.predictor import LanePredictor
from wayside.lanes.training import LaneCache, LaneTrainer, lane_view
from wayside.perception.config import parse_size
from wayside.perception.data.shares import divide
from wayside.perception.frame_task import GENERATED_TRAIN_SCENES, FrameTask
from wayside.perception.scenes import VAL_SCENES
from wayside.task import TaskSetup, Turn

_LEARNING_RATE = 0.04


class LaneTask(FrameTask):
    """Further options: `model` (dsnet or segnet) and `image_size` (320x192)."""

    def __init__(self, setup: TaskSetup) -> None:
        super().__init__(setup, "lane", ("model", "image_size"))
        options = setup.options
        size = parse_size(options.get("image_size", str(DEFAULT_SIZE)))
        self.model_config = LaneConfig(options.get("model", NETWORKS[0]), size)
        self.view = lane_view(self.model_config)

    def build_model(self) -> LaneModel:
        return build_lane_model(self.model_config, self.setup.seed)

    def segments(self) -> Mapping[str, Sequence[str]]:
        return {HEAD: ["decoder.", "output."]}

    def config(self) -> dict[str, Any]:
        return self.model_config.to_json()

    @cached_property
    def train_frames(self) -> Sequence[LaneFrame]:
        setup = self.setup
        if setup.data:
            return divide(LaneFolder(setup.data).read("train"), setup.parts, setup.split, setup.seed)[
                setup.part
            ]
        return generated_lane_frames(
            "train", GENERATED_TRAIN_SCENES, setup.seed, setup.part, self.generated_conditions
        )

    @cached_property
    def val_frames(self) -> Sequence[LaneFrame]:
        data = self.setup.data
        return LaneFolder(data).read("val") if data else generated_lane_frames("val", VAL_SCENES)

    def check_data(self) -> None:
        """Checks every share, not only this vehicle's, so that one call serves a whole testbed."""
        if self.setup.data:
            _ = self.train_frames
            for frame in LaneFolder(self.setup.data).read("train"):
                frame.load()
            evaluate(lambda image: [], self.val_frames)

    def losses(self, model: nn.Module, turn: Turn) -> dict[str, Tensor]:
        losses = super().losses(model, turn)
        return {HEAD: losses["mask"] + losses["colours"]}

    def evaluate(self, model: nn.Module) -> dict[str, float]:
        assert isinstance(model, LaneModel)
        predictor = LanePredictor(model)
        return evaluate(lambda image: predictor(image).curves(), self.val_frames)

    def trainer(self, model: nn.Module) -> LaneTrainer:
        assert isinstance(model, LaneModel)
        return LaneTrainer(model, self._cache, _LEARNING_RATE)

    @cached_property
    def _cache(self) -> LaneCache:
        return LaneCache(self.train_frames, self.model_config)
