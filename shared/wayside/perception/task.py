"""The perception model as a fleet's task."""

import logging
import math
import re
from collections import deque
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import cycle, islice
from typing import Any

import numpy as np
from torch import Tensor, nn

from wayside.errors import InputError
from wayside.perception.config import DEFAULT_SIZES, HEADS, VEHICLE, ModelConfig, parse_classes, parse_size
from wayside.perception.data.check import check_split
from wayside.perception.data.dataset import DataFolder, read_split
from wayside.perception.data.frame import Frame
from wayside.perception.data.layout import SPLITS
from wayside.perception.data.shares import divide
from wayside.perception.model.network import PerceptionModel, build_model
from wayside.perception.predictor import Predictor
from wayside.perception.scenes import CONDITIONS, VAL_SCENES, generated_frames
from wayside.perception.scoring.evaluate import evaluate
from wayside.perception.training.augment import View, make_batch
from wayside.perception.training.cache import FrameCache
from wayside.perception.training.schedule import rate_at, road_window
from wayside.perception.training.trainer import Rates, Step, Trainer, shuffled_batches
from wayside.task import Task, TaskSetup, Turn

GENERATED_TRAIN_SCENES = 96
_OPTIONS = ("model", "image_size", "classes", "batch_size", "steps")
_BATCH_SIZE = 4
_STEPS_ON_OWN_DATA = 100
"""Updates weigh the same and are compared by size, so a vehicle with more frames must not train longer."""
_JUDGING_FRAMES = 32
_FIRST_LAYERS = ["trunk.stem.", "trunk.stages.0.", "trunk.stages.1.0."]
_RATES = Rates(filters=0.04, others=0.015)
_WARM_UP_STEPS = 10
_ENDLESS_FULL_RATE_ROUNDS = 5


class PerceptionTask(Task):
    """Options: `model` (nano or base), `image_size` (320x192), `classes` (names between commas),
    `batch_size` (4) and `steps` in a round (one pass over an equal share of a data set, else 100)."""

    def __init__(self, setup: TaskSetup) -> None:
        super().__init__(setup)
        options = setup.options
        if unknown := sorted(set(options) - set(_OPTIONS)):
            raise InputError(
                f"the perception task has no option {unknown[0]!r}; it has {', '.join(_OPTIONS)}"
            )
        self.model_config = ModelConfig(
            options.get("model", "nano"),
            parse_size(options.get("image_size", str(DEFAULT_SIZES["nano"]))),
            parse_classes(options.get("classes", VEHICLE)),
        )
        self._batch_size = _count(options, "batch_size") or _BATCH_SIZE
        self._steps = _count(options, "steps")
        self._view = View(road_window(self.model_config.image_size), zoom_spread=0.2, colour=0.7)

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
            conditions = CONDITIONS if setup.split == "iid" else [CONDITIONS[setup.part % len(CONDITIONS)]]
            return generated_frames("train", GENERATED_TRAIN_SCENES, setup.seed, setup.part, conditions)
        return divide(
            read_split(setup.data, "train", self.model_config.classes), setup.parts, setup.split, setup.seed
        )[setup.part]

    @cached_property
    def val_frames(self) -> Sequence[Frame]:
        if self.setup.data is None:
            return generated_frames("val", VAL_SCENES)
        return read_split(self.setup.data, "val", self.model_config.classes)

    @property
    def steps(self) -> int:
        if self.setup.data is not None and self.setup.parts == 1:
            return self._steps or _STEPS_ON_OWN_DATA
        return self._steps or math.ceil(len(self.train_frames) / self._batch_size)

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

    def train(self, model: nn.Module, turn: Turn) -> None:
        assert isinstance(model, PerceptionModel)
        seed = self._seed(turn)
        batches = shuffled_batches(len(self.train_frames), self._batch_size, seed)
        batches = list(islice(cycle(batches), self.steps))
        steps = (
            Step(batch, self._view, _rate(turn, number, len(batches)), (*seed, number))
            for number, batch in enumerate(batches)
        )
        # New optimisers each round: their memory is of a model that the fleet's mean has replaced.
        deque(Trainer(model, self._cache, _RATES).run(steps), maxlen=0)

    def losses(self, model: nn.Module, turn: Turn) -> dict[str, Tensor]:
        assert isinstance(model, PerceptionModel)
        random = np.random.default_rng(self._seed(turn))
        frames = random.permutation(len(self.train_frames))[-_JUDGING_FRAMES:].tolist()
        return Trainer(model, self._cache, _RATES).measure(
            make_batch(self._cache, frames, self._view, random)
        )

    def evaluate(self, model: nn.Module) -> dict[str, float]:
        """`METRICS`, less those of a task that the val split has no labels for."""
        assert isinstance(model, PerceptionModel)
        return evaluate(Predictor.of(model), self.val_frames)

    @cached_property
    def _cache(self) -> FrameCache:
        return FrameCache(self.train_frames, self.model_config)

    def _seed(self, turn: Turn) -> tuple[int, ...]:
        return self.setup.seed % 2**32, self.setup.part, turn.rounds_published, turn.number


def _count(options: Mapping[str, str], name: str) -> int | None:
    if name not in options:
        return None
    if not re.fullmatch(r"[1-9][0-9]{0,5}", options[name].strip()):
        raise InputError(f"the option {name} is a whole number from 1 to 999999, not {options[name]!r}")
    return int(options[name])


def _rate(turn: Turn, step: int, steps: int) -> float:
    rounds = turn.rounds_published + step / steps
    steps_done = turn.rounds_published * steps + step
    if turn.rounds_planned is None:
        # With no end to aim for, the rate falls ever more slowly and never reaches zero.
        slowing = math.sqrt(_ENDLESS_FULL_RATE_ROUNDS / max(rounds, _ENDLESS_FULL_RATE_ROUNDS))
        return rate_at(0, steps_done, _WARM_UP_STEPS) * slowing
    # Down to zero, or the last mean's weights would not fit its normalisation statistics.
    return rate_at(rounds / turn.rounds_planned, steps_done, _WARM_UP_STEPS)
