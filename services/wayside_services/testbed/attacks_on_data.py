"""The attacks that spoil a vehicle's frames, and leave its training honest."""

import zlib
from dataclasses import dataclass, replace

import numpy as np

from wayside.errors import InputError
from wayside.perception.config import Size
from wayside.perception.data.frame import Frame, Sample
from wayside.perception.data.images import Pixels, resize, size_of
from wayside.perception.task import PerceptionTask
from wayside.task import Task

_NOISE_LEVELS = 60
_NOISE_GRAINS = Size(160, 90)
"""Finer grains would be averaged away when the frame is shrunk for the model."""


@dataclass
class _Spoilt(Frame):
    kind: str
    frame: Frame
    other: Frame

    def __post_init__(self) -> None:
        self.name, self.attributes = self.frame.name, self.frame.attributes

    @property
    def tasks(self) -> tuple[str, ...]:
        return self.frame.tasks

    def load(self) -> Sample:
        sample = self.frame.load()
        if self.kind == "wrong-labels":
            return replace(sample, image=resize(self.other.load().image, size_of(sample.image)))
        if self.kind == "noisy-camera":
            return replace(sample, image=_noisy(sample.image, zlib.crc32(self.name.encode())))
        if self.kind == "erase-lanes" and sample.lanes is not None:
            return replace(sample, lanes=np.zeros_like(sample.lanes))
        if self.kind == "invert-drivable" and sample.drivable is not None:
            return replace(sample, drivable=~sample.drivable)
        return sample


def spoil_frames(task: Task, kind: str) -> None:
    if not isinstance(task, PerceptionTask):
        raise InputError(f"the attack {kind} spoils road images, so it needs the perception task")
    frames = list(task.train_frames)
    task.train_frames = [_Spoilt(kind, frame, frames[index - 1]) for index, frame in enumerate(frames)]


def _noisy(image: Pixels, seed: int) -> Pixels:
    grains = np.random.default_rng(seed).normal(128, _NOISE_LEVELS, (*_NOISE_GRAINS[::-1], 3))
    noise = resize(grains.clip(0, 255).astype(np.uint8), size_of(image))
    return np.asarray((image.astype(np.int16) + noise - 128).clip(0, 255), np.uint8)
