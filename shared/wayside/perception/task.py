"""The perception model as a fleet's task."""

import logging
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from torch import nn

from wayside.perception.config import DEFAULT_SIZES, HEADS, VEHICLE, ModelConfig, parse_classes, parse_size
from wayside.perception.data.check import check_split
from wayside.perception.data.dataset import DataFolder, read_split
from wayside.perception.data.frame import Frame
from wayside.perception.data.layout import SPLITS
from wayside.perception.data.shares import divide
from wayside.perception.frame_task import GENERATED_TRAIN_SCENES, FrameTask
from wayside.perception.model.network import PerceptionModel, build_model
from wayside.perception.predictor import Predictor
from wayside.perception.scenes import VAL_SCENES, generated_frames
from wayside.perception.scoring.evaluate import evaluate
from wayside.perception.training.augment import View
from wayside.perception.training.cache import FrameCache
from wayside.perception.training.schedule import road_window
from wayside.perception.training.trainer import Rates, Trainer
from wayside.task import TaskSetup

_FIRST_LAYERS = ["trunk.stem.", "trunk.stages.0.", "trunk.stages.1.0."]
_RATES = Rates(filters=0.04, others=0.015)


class PerceptionTask(FrameTask):
    """Further options: `model` (nano or base), `image_size` (320x192) and `classes` (between commas)."""

    def __init__(self, setup: TaskSetup) -> None:
        super().__init__(setup, "perception", ("model", "image_size", "classes"))
        options = setup.options
        self.model_config = ModelConfig(
            options.get("model", "nano"),
            parse_size(options.get("image_size", str(DEFAULT_SIZES["nano"]))),
            parse_classes(options.get("classes", VEHICLE)),
        )
        self.view = View(road_window(self.model_config.image_size), zoom_spread=0.2, colour=0.7)

    def build_model(self) -> PerceptionModel:
        return build_model(self.model_config, self.setup.seed)

    def segments(self) -> Mapping[str, Sequence[str]]:
        return {"stem": _FIRST_LAYERS} | {head: [f"{head}."] for head in HEADS}

    def config(self) -> dict[str, Any]:
        return self.model_config.to_json()

    @cached_property
    def train_frames(self) -> Sequence[Frame]:
        setup = self.setup
        if setup.data is None:
            return generated_frames(
                "train", GENERATED_TRAIN_SCENES, setup.seed, setup.part, self.generated_conditions
            )
        return divide(
            read_split(setup.data, "train", self.model_config.classes), setup.parts, setup.split, setup.seed
        )[setup.part]

    @cached_property
    def val_frames(self) -> Sequence[Frame]:
        if self.setup.data is None:
            return generated_frames("val", VAL_SCENES)
        return read_split(self.setup.data, "val", self.model_config.classes)

    def check_data(self) -> None:
        """Checks every share, not only this vehicle's, so that one call serves a whole testbed."""
        if self.setup.data is not None:
            folder = DataFolder(self.setup.data)
            for reading in [folder.read(split) for split in SPLITS]:
                reading.require_sound(self.model_config.classes)
                check_split(reading)
                reading.require_sound()
                for note in reading.notes_for(self.model_config.classes):
                    logging.getLogger(__name__).warning("Note: %s.", note)
            _ = self.train_frames

    def trainer(self, model: nn.Module) -> Trainer:
        assert isinstance(model, PerceptionModel)
        return Trainer(model, self._cache, _RATES)

    def evaluate(self, model: nn.Module) -> dict[str, float]:
        """`METRICS`, less those of a task that the val split has no labels for."""
        assert isinstance(model, PerceptionModel)
        return evaluate(Predictor.of(model), self.val_frames)

    @cached_property
    def _cache(self) -> FrameCache:
        return FrameCache(self.train_frames, self.model_config)
