"""A lane model's training on one machine."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

from wayside.lanes.config import LaneConfig
from wayside.lanes.evaluate import evaluate
from wayside.lanes.frames import LaneFrame
from wayside.lanes.networks import LaneModel, build_lane_model
from wayside.lanes.predictor import LanePredictor
from wayside.lanes.training import LaneCache, LaneTrainer, lane_view
from wayside.perception.training.augment import View
from wayside.perception.training.run import Machine, Recipe, Run, RunData


class LaneRun(Run):
    def __init__(
        self, config: LaneConfig, recipe: Recipe, data: RunData, out: Path, machine: Machine
    ) -> None:
        self.config = config
        cache = LaneCache(data.train, config, machine.cache_bytes)
        trainer = LaneTrainer(build_lane_model(config, recipe.seed), cache, recipe.learning_rate)
        super().__init__(trainer, recipe, data, out, machine)

    def view_at(self, position: float) -> View:
        return lane_view(self.config)

    def score(self) -> dict[str, float]:
        predictor = LanePredictor(cast(LaneModel, self.state.average))
        return evaluate(lambda image: predictor(image).curves(), cast(Sequence[LaneFrame], self.data.watched))
