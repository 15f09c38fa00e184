"""Training on one machine, with one process or several under torchrun."""

import json
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from blake3 import blake3

from wayside.checkpoint import Checkpoint
from wayside.errors import InputError
from wayside.files import write_atomically
from wayside.perception.config import ModelConfig
from wayside.perception.data.fingerprints import describe_training_data, fingerprint
from wayside.perception.data.frame import Frame, Progress, no_progress
from wayside.perception.model.imagenet import load_imagenet_encoder
from wayside.perception.model.network import build_model
from wayside.perception.model.store import adopt_weights, save_model
from wayside.perception.predictor import Predictor
from wayside.perception.scoring.evaluate import evaluate
from wayside.perception.training.augment import View
from wayside.perception.training.cache import DEFAULT_CACHE_BYTES, FrameCache
from wayside.perception.training.schedule import rate_at, view_at
from wayside.perception.training.state import RunState
from wayside.perception.training.trainer import Rates, Step, Trainer, shuffled_batches

MODEL_FILE, STATE_FILE, HISTORY_FILE = "model.safetensors", "resume.safetensors", "history.json"
_HISTORY_FORMAT = 1
_MOST_WARM_UP_STEPS = 100


@dataclass(frozen=True)
class Recipe:
    epochs: int = 50
    minutes: float | None = None
    """When given, the schedule follows the clock instead of `epochs`."""
    batch_size: int = 8
    """For each process."""
    learning_rate: float = 0.012
    imagenet: bool = False
    seed: int = 0


@dataclass(frozen=True)
class RunData:
    name: str
    train: Sequence[Frame]
    watched: Sequence[Frame]
    """Scored after each epoch for the curves. The scores steer nothing."""
    watched_is_train: bool = False


@dataclass(frozen=True)
class Machine:
    """What changes a run's speed, not its recipe."""

    cache_bytes: int = DEFAULT_CACHE_BYTES
    compile: bool = False
    rank: int = 0
    processes: int = 1


class Run(ABC):
    """The epochs of any model's training. Resumes whatever run `out` holds."""

    def __init__(
        self,
        trainer: Trainer,
        recipe: Recipe,
        data: RunData,
        out: Path,
        machine: Machine,
        start_from: Path | None = None,
    ) -> None:
        if recipe.minutes and machine.processes > 1:
            raise InputError("several processes cannot follow one clock: give --epochs instead of --minutes")
        self.trainer, self.recipe, self.data, self.out, self.machine = trainer, recipe, data, out, machine
        self._earlier_data = Checkpoint.load(start_from).config.get("trained_on") if start_from else None
        names = blake3(json.dumps([frame.name for frame in data.train]).encode()).hexdigest(4)
        identity = (
            trainer.model.config.to_json() | asdict(recipe) | {"data": f"{len(data.train)} frames ({names})"}
        )
        del identity["epochs"], identity["minutes"]
        identity["starting_model"] = start_from.name if start_from else None
        self.state = RunState(trainer, identity)
        if _resuming(out):
            self.state.load(out / STATE_FILE)
        if machine.compile:
            trainer.compile()
        self._trained_on: dict[str, Any] = {}

    @abstractmethod
    def view_at(self, position: float) -> View:
        """`position` is how far training has come, from 0 to 1."""

    @abstractmethod
    def score(self) -> dict[str, float]:
        """Of the averaged model, on the watched frames."""

    def read_frames(self, progress: Progress = no_progress) -> None:
        """Fill the cache, so that a broken file stops the run before it starts rather than hours in."""
        cache, prints = self.trainer.cache, []
        total = len(cache) + len(self.data.watched)
        for index in range(len(cache)):
            prints.append(fingerprint(cache[index].image))
            progress(index + 1, total)
        for done, frame in enumerate(self.data.watched, len(cache) + 1):
            image = frame.load().image
            if self.data.watched_is_train:
                prints.append(fingerprint(image))
            progress(done, total)
        self._trained_on = describe_training_data(self.data.name, "train", prints, self._earlier_data)

    def epochs(self, progress: Progress = no_progress) -> Iterator[dict[str, Any]]:
        """Train what is left, yielding each epoch's record once it is safely on disk."""
        if not self._trained_on:
            self.read_frames()
        history = self.state.history
        while self._position(0, 0) < 1:
            started = time.monotonic()
            losses: dict[str, list[torch.Tensor]] = defaultdict(list)
            for step_losses in self.trainer.run(self._steps(started, progress)):
                self.state.count_step()
                for head, loss in step_losses.items():
                    losses[head].append(loss)
            means = {head: torch.stack(each).mean() for head, each in losses.items()}
            if not all(mean.isfinite() for mean in means.values()):
                raise InputError(f"training diverged in epoch {len(history) + 1}; lower --learning-rate")
            leads = self.machine.rank == 0
            record = {
                "epoch": len(history) + 1,
                "pictures": self.state.steps * self.recipe.batch_size * self.machine.processes,
                "losses": {head: mean.item() for head, mean in means.items()},
                "metrics": self.score() if leads else {},
                "seconds": time.monotonic() - started,
            }
            history.append(record)
            if leads:
                self._save()
                yield record

    def _position(self, epoch_share: float, epoch_seconds: float) -> float:
        history = self.state.history
        if self.recipe.minutes:
            seconds: float = sum(record["seconds"] for record in history) + epoch_seconds
            return seconds / (60 * self.recipe.minutes)
        return (len(history) + epoch_share) / self.recipe.epochs

    def _steps(self, started: float, progress: Progress) -> Iterator[Step]:
        recipe, machine = self.recipe, self.machine
        seed = recipe.seed, len(self.state.history)
        batches = shuffled_batches(len(self.data.train), recipe.batch_size * machine.processes, seed)
        warm_up, steps_before = min(_MOST_WARM_UP_STEPS, len(batches)), self.state.steps
        for number, batch in enumerate(batches):
            position = self._position(number / len(batches), time.monotonic() - started)
            if position >= 1 and number:
                return
            progress(round(position * 1000), 1000)
            yield Step(
                batch[machine.rank :: machine.processes],
                self.view_at(position),
                rate_at(position, steps_before + number, warm_up),
                (*seed, number, machine.rank),
            )

    def _save(self) -> None:
        history = self.state.history
        self.state.save(self.out / STATE_FILE)
        recipe = asdict(self.recipe) | {"epochs": len(history), "pictures": history[-1]["pictures"]}
        save_model(
            self.state.average, self.out / MODEL_FILE, {"recipe": recipe, "trained_on": self._trained_on}
        )
        document = {"format": _HISTORY_FORMAT, "epochs": history}
        write_atomically(self.out / HISTORY_FILE, json.dumps(document, indent=1).encode())


def _resuming(out: Path) -> bool:
    resuming = (out / STATE_FILE).exists()
    if not resuming and (out / MODEL_FILE).exists():
        raise InputError(f"{out} already holds a model that this run would overwrite; choose another --out")
    return resuming


class TrainingRun(Run):
    """Of the three-task model."""

    def __init__(
        self,
        config: ModelConfig,
        recipe: Recipe,
        data: RunData,
        out: Path,
        machine: Machine,
        start_from: Path | None = None,
    ) -> None:
        model = build_model(config, recipe.seed)
        if recipe.imagenet and not _resuming(out):
            load_imagenet_encoder(model)
        if start_from:
            adopt_weights(model, start_from)
        rates = Rates(
            recipe.learning_rate, recipe.learning_rate * 0.4, recipe.imagenet or start_from is not None
        )
        trainer = Trainer(model, FrameCache(data.train, config, machine.cache_bytes), rates)
        super().__init__(trainer, recipe, data, out, machine, start_from)

    def view_at(self, position: float) -> View:
        return view_at(position, self.trainer.model.config)

    def score(self) -> dict[str, float]:
        return evaluate(Predictor.of(self.state.average), self.data.watched)
