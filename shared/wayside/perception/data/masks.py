"""Mask files, in each of BDD100K's codings."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ImageOps

from wayside.errors import InputError
from wayside.perception.config import Size
from wayside.perception.data.images import Mask, Pixels, open_picture, resize_mask, size_of
from wayside.perception.data.layout import DataFile
from wayside.perception.data.settings import SETTINGS_FILE, DrivableCoding

_DIMMEST_BRIGHT = 64
_LANE_BACKGROUND_BIT = 8
_FILES_SAMPLED = 32


def read_values(path: Path) -> Pixels:
    """One value a pixel: the brightest colour channel. Alpha is no channel, but transparent is 0."""
    with open_picture(path) as picture:
        if picture.format == "JPEG":
            raise InputError(
                f"{path} is a JPEG, whose compression changes a mask's values; save masks as PNG"
            )
        ImageOps.exif_transpose(picture, in_place=True)
        if picture.mode in ("1", "L") or picture.mode.startswith("I"):
            return np.asarray(picture.convert("L"))
        red, green, blue, alpha = (np.asarray(band) for band in picture.convert("RGBA").split())
        return np.asarray(np.maximum(np.maximum(red, green), blue) * (alpha > 0))


def drivable_coding(files: Sequence[DataFile]) -> DrivableCoding:
    """From the values where they leave no doubt, else from BDD100K's own names."""
    tops = {}
    for file in files[:: max(1, len(files) // _FILES_SAMPLED)]:
        try:
            tops[file.path] = int(read_values(file.path).max())
        except InputError:
            continue  # Loading that frame reports it.
    top = max(tops.values(), default=0)
    if top > 2 or top == 0:
        return "bright"
    folders = files[0].folders
    # Without any 2, background-2 would mean that not one pixel is background.
    if top == 1 or "drivable_maps" in folders or files[0].path.stem.endswith("_drivable_id"):
        return "background-0"
    if ("labels", "drivable", "masks") in zip(folders, folders[1:], folders[2:], strict=False):
        return "background-2"
    raise InputError(
        f"the coding of the drivable masks is ambiguous: {max(tops, key=tops.__getitem__)} has values up to "
        "2, and the background may be 0 (BDD100K of 2018) or 2 (BDD100K since). Say background-0 or "
        f"background-2 with --drivable-coding, or as drivable_coding in {SETTINGS_FILE}"
    )


@dataclass(frozen=True, slots=True)
class DrivableFile:
    path: Path
    coding: DrivableCoding

    def __call__(self, size: Size) -> Mask:
        values = read_values(self.path)
        top = values.max()
        if 0 < top < _DIMMEST_BRIGHT if self.coding == "bright" else top > 2:
            raise InputError(
                f"{self.path} has values up to {top}, which the {self.coding} coding does not use"
            )
        mask = (
            values > 1 if self.coding == "bright" else values != (0 if self.coding == "background-0" else 2)
        )
        return _fitted(mask, size, self.path)


@dataclass(frozen=True, slots=True)
class LaneFile:
    """Lanes never cover half a picture, so the value that does is the background, and names the coding."""

    path: Path

    def __call__(self, size: Size) -> Mask:
        values = read_values(self.path)
        if 2 * np.count_nonzero(values) < values.size:
            return _fitted(values > (1 if values.max() >= _DIMMEST_BRIGHT else 0), size, self.path)
        if 2 * np.count_nonzero(values == 255) > values.size:
            return _fitted(values & _LANE_BACKGROUND_BIT == 0, size, self.path)
        raise InputError(f"the coding of {self.path} is unknown: a lane mask's background is 0 or 255")


def _fitted(mask: Mask, size: Size, path: Path) -> Mask:
    if not size_of(mask).has_shape_of(size):
        raise InputError(f"{path} is {size_of(mask)}, which is not the shape of its {size} image")
    return resize_mask(mask, size)
