"""Eight bytes a frame, by which a program can tell whether a model has seen a picture.

A fingerprint is a perceptual hash, so it survives renaming, resizing and recompression, but not cropping.
"""

import base64
from collections.abc import Iterable, Mapping
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from wayside.perception.config import Size
from wayside.perception.data.images import Pixels, resize

_MOST_DIFFERING_BITS = 4


def fingerprint(image: Pixels) -> bytes:
    """The signs of the 64 lowest frequencies of the grey picture, about their median."""
    grey = resize(np.asarray(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)), Size(64, 64))
    frequencies = np.asarray(cv2.dct(grey.astype(np.float32)), np.float32)[1:9, 1:9]
    return np.packbits(frequencies > np.median(frequencies)).tobytes()


def describe_training_data(
    name: str, split: str, fingerprints: Iterable[bytes], earlier: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The `trained_on` entry of a checkpoint's configuration. Fine-tuning adds to the `earlier` one."""
    prints = list(fingerprints)
    if earlier:
        name = f"{earlier['data']}, {name}"
        prints += [each.tobytes() for each in _unpack(earlier["fingerprints"])]
    prints.sort()
    packed = base64.b64encode(b"".join(prints)).decode()
    return {"data": name, "split": split, "frames": len(prints), "fingerprints": packed}


def _unpack(packed: str) -> NDArray[np.uint64]:
    return np.frombuffer(base64.b64decode(packed), np.uint64)


class SeenFrames:
    """`image in SeenFrames(checkpoint.config)`. A fleet's model records no frames: `known` is then False."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.known = "trained_on" in config
        self._prints = _unpack(config["trained_on"]["fingerprints"] if self.known else "")

    def __contains__(self, image: Pixels) -> bool:
        differing = np.bitwise_count(self._prints ^ np.frombuffer(fingerprint(image), np.uint64))
        return bool((differing <= _MOST_DIFFERING_BITS).any())
