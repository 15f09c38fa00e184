"""Pictures in and out, and their resizing. Arrays are RGB."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from wayside.errors import InputError
from wayside.files import atomic_file
from wayside.perception.config import Size

Pixels = NDArray[np.uint8]
Mask = NDArray[np.bool_]

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff"})
MAX_PIXELS = 80_000_000
PADDING_GREY = 114


def size_of(array: NDArray[np.generic]) -> Size:
    return Size(array.shape[1], array.shape[0])


@contextmanager
def open_picture(path: Path) -> Iterator[Image.Image]:
    """Pillow rather than OpenCV, which decodes a truncated JPEG without complaint."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            picture = Image.open(path)
        with picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise InputError(f"{path} has more than the {MAX_PIXELS:,} pixels that a picture may have")
            yield picture
    except FileNotFoundError as error:
        raise InputError(f"{path} is missing") from error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} is not a readable picture: {error}") from error


def read_image(path: Path) -> Pixels:
    """Upright as a viewer shows it, whatever its mode or EXIF rotation."""
    with open_picture(path) as picture:
        ImageOps.exif_transpose(picture, in_place=True)
        if picture.mode.startswith("I;16"):
            # Pillow's own conversion clips 16 bits at 255, which turns the picture white.
            return np.repeat((np.asarray(picture) >> 8).astype(np.uint8)[..., None], 3, axis=2)
        return np.array(picture.convert("RGB"))


def as_picture(image: Pixels | Path | str) -> Pixels:
    """What a caller hands a predictor: a file, or RGB bytes."""
    if not isinstance(image, np.ndarray):
        return read_image(Path(image))
    if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
        raise InputError(f"a picture is RGB bytes (height, width, 3), not {image.dtype} {image.shape}")
    return image


def write_image(path: Path, pixels: Pixels | Mask) -> None:
    with atomic_file(path) as file:
        Image.fromarray(pixels).save(file, Image.registered_extensions()[path.suffix.lower()], quality=92)


def resize(pixels: Pixels, size: Size) -> Pixels:
    if size_of(pixels) == size:
        return pixels
    # Up to a ratio of 1.5, bilinear weights reach every source pixel too, at a tenth of the cost.
    method = cv2.INTER_AREA if 1.5 * size.width < pixels.shape[1] else cv2.INTER_LINEAR
    return np.asarray(cv2.resize(pixels, size, interpolation=method))


def resize_mask(mask: Mask, size: Size) -> Mask:
    """Shrinking keeps every pixel that the mask touches, as the benchmark does, so thin lanes survive."""
    if size_of(mask) == size:
        return mask
    threshold = 1 if size.width < mask.shape[1] else 127
    return resize(mask * np.uint8(255), size) > threshold


def letterbox(image: Pixels, canvas: Size) -> tuple[Pixels, tuple[slice, slice]]:
    """The picture, shrunk and centred on a grey canvas, and the rows and columns that it takes."""
    width, height = size = size_of(image).fitted_into(canvas)
    left, top = (canvas.width - width) // 2, (canvas.height - height) // 2
    region = slice(top, top + height), slice(left, left + width)
    padded = np.full((canvas.height, canvas.width, 3), PADDING_GREY, np.uint8)
    padded[region] = resize(image, size)
    return padded, region
