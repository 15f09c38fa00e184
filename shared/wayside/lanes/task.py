"""DSNet as a fleet's task."""

from collections import deque
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import cycle, islice
from typing import Any

import numpy as np
from torch import Tensor, nn

from wayside.errors import InputError
from wayside.lanes.config import DEFAULT_SIZE, NETWORKS, LaneConfig
from wayside.lanes.evaluate import evaluate
from wayside.lanes.frames import LaneFolder, LaneFrame, generated_lane_frames
from wayside.lanes.networks import HEAD, LaneModel, build_lane_model
from wayside.lanes.predictor import LanePredictor
from wayside.lanes.training import LaneCache, LaneTrainer, lane_view
from wayside.perception.config import parse_size
from wayside.perception.data.shares import divide
from wayside.perception.scenes import CONDITIONS, VAL_SCENES
from wayside.perception.task import GENERATED_TRAIN_SCENES, _count, _rate
from wayside.perception.training.augment import make_batch
from wayside.perception.training.trainer import Step, shuffled_batches
from wayside.task import Task, TaskSetup, Turn

_OPTIONS = ("model", "image_size", "batch_size", "steps")
_BATCH_SIZE, _JUDGING_FRAMES = 4, 16
_LEARNING_RATE = 0.04


class LaneTask(Task):
    """Options: `model` (dsnet or segnet), `image_size` (320x192), `batch_size` (4) and `steps` in a round
    (one pass over the vehicle's frames)."""

    def __init__(self, setup: TaskSetup) -> None:
        super().__init__(setup)
        options = setup.options
        if unknown := sorted(set(options) - set(_OPTIONS)):
            raise InputError(f"the lane task has no option {unknown[0]!r}; it has {', '.join(_OPTIONS)}")
        size = parse_size(options.get("image_size", str(DEFAULT_SIZE)))
        self.model_config = LaneConfig(options.get("model", NETWORKS[0]), size)
        self._batch_size, self._steps = _count(options, "batch_size") or _BATCH_SIZE, _count(options, "steps")
        self._view = lane_view(self.model_config)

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
        conditions = [CONDITIONS[setup.part % len(CONDITIONS)]] if setup.split == "weather" else CONDITIONS
        return generated_lane_frames("train", GENERATED_TRAIN_SCENES, setup.seed, setup.part, conditions)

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

    def train(self, model: nn.Module, turn: Turn) -> None:
        seed = self._seed(turn)
        one_pass = shuffled_batches(len(self.train_frames), self._batch_size, seed)
        count = self._steps or len(one_pass)
        steps = (
            Step(batch, self._view, _rate(turn, number, count), (*seed, number))
            for number, batch in enumerate(islice(cycle(one_pass), count))
        )
        deque(self._trainer(model).run(steps), maxlen=0)

    def losses(self, model: nn.Module, turn: Turn) -> dict[str, Tensor]:
        random = np.random.default_rng(self._seed(turn))
        frames = random.permutation(len(self.train_frames))[:_JUDGING_FRAMES].tolist()
        losses = self._trainer(model).measure(make_batch(self._cache, frames, self._view, random))
        return {HEAD: losses["mask"] + losses["colours"]}

    def evaluate(self, model: nn.Module) -> dict[str, float]:
        assert isinstance(model, LaneModel)
        predictor = LanePredictor(model)
        return evaluate(lambda image: predictor(image).curves(), self.val_frames)

    def _trainer(self, model: nn.Module) -> LaneTrainer:
        assert isinstance(model, LaneModel)
        return LaneTrainer(model, self._cache, _LEARNING_RATE)

    @cached_property
    def _cache(self) -> LaneCache:
        return LaneCache(self.train_frames, self.model_config)

    def _seed(self, turn: Turn) -> tuple[int, ...]:
        return self.setup.seed % 2**32, self.setup.part, turn.rounds_published, turn.number
