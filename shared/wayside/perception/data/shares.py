"""One data set divided between vehicles."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from wayside.errors import InputError
from wayside.perception.data.frame import Frame
from wayside.task import Split

AnyFrame = TypeVar("AnyFrame", bound=Frame)


def divide(frames: Sequence[AnyFrame], parts: int, split: Split, seed: int) -> list[list[AnyFrame]]:
    """Shares of equal size, give or take a frame. By weather, each has as few conditions as it can."""
    if len(frames) < parts:
        raise InputError(f"{len(frames)} training frames cannot be divided between {parts} vehicles")
    order = np.random.default_rng(seed % 2**32).permutation(len(frames)).tolist()
    if split == "weather":
        if parts > 1 and not any("weather" in frame.attributes for frame in frames):
            raise InputError("these labels do not say what the weather was, so split the data iid instead")
        order.sort(key=lambda index: _condition(frames[index]))
    return [[frames[index] for index in share] for share in np.array_split(order, parts)]


def _condition(frame: Frame) -> tuple[bool, str]:
    """Night comes first, whatever its weather: it changes a picture more than any weather does."""
    return frame.attributes.get("timeofday") != "night", frame.attributes.get("weather", "undefined")


def hold_out(frames: Sequence[AnyFrame], count: int) -> tuple[list[AnyFrame], list[AnyFrame]]:
    """The frames to train on, and `count` evenly spaced others on which to choose settings."""
    if count >= len(frames):
        raise InputError(f"holding out {count} of {len(frames)} frames leaves none to train on")
    held = {step * len(frames) // count for step in range(count)}
    return [frame for index, frame in enumerate(frames) if index not in held], [
        frames[i] for i in sorted(held)
    ]
