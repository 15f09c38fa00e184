"""Labelled images from idx files (as MNIST ships) or from one folder per class."""

import gzip
import math
import re
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from wayside.errors import InputError
from wayside.perception.config import Size
from wayside.perception.data.images import read_image, resize
from wayside.safety.pacbayes.examples import Examples

MAX_BYTES = 2**31
MAX_CLASSES = 10_000
_IDX_IMAGES = re.compile(r"images[-.]idx\d-ubyte(\.gz)?$")
_TEST_NAME = re.compile(r"(^|[-_])(t10k|test|testing|val|valid|validation)([-_]|$)", re.IGNORECASE)
_LITTER = {"thumbs.db", "desktop.ini", "__macosx"}

# Images (count, channels, height, width) in bytes, and the name of each one's class.
_Part = tuple[NDArray[np.uint8], list[Any]]


@dataclass(frozen=True)
class ImageSet:
    examples: Examples
    test: Examples | None
    classes: list[str]


def read_images(folder: Path, size: int) -> ImageSet:
    """Pictures in class folders are resized to `size` square; idx images keep their size.

    Identical images are one example, and a test image that is also a training image is left out.
    """
    if not folder.is_dir():
        raise InputError(
            f"{folder} is not a folder; give the folder of idx files, or of one folder per class"
        )
    idx_files = [path for path in _entries(folder) if _IDX_IMAGES.search(path.name)]
    if idx_files:
        parts = [_read_idx_pair(path) for path in _train_then_test(idx_files, folder)]
    elif any(_holds_classes(path) for path in _entries(folder)):
        splits = [path for path in _entries(folder) if path.is_dir()]
        parts = [_read_class_folders(path, size) for path in _train_then_test(splits, folder)]
    else:
        parts = [_read_class_folders(folder, size)]

    classes = sorted({name for _, names in parts for name in names})
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise InputError(f"{folder} has {len(classes)} class(es); a classifier needs 2 to {MAX_CLASSES}")
    if len({images.shape[1:] for images, _ in parts}) > 1:
        raise InputError(f"the training and test images in {folder} differ in size")
    # idx labels are already the model's output numbers, even when one of them is absent.
    classes = list(range(classes[-1] + 1)) if idx_files else classes
    first_seen: dict[bytes, int] = {}
    examples, *tests = (_examples(part, classes, first_seen) for part in parts)
    test = tests[0].select(tests[0].groups >= len(examples)) if tests else None
    return ImageSet(examples, test, [str(name) for name in classes])


def _examples(part: _Part, classes: list[Any], first_seen: dict[bytes, int]) -> Examples:
    images, names = part
    number = {name: index for index, name in enumerate(classes)}
    groups = [first_seen.setdefault(image.tobytes(), len(first_seen)) for image in images]
    return Examples(
        torch.tensor(images), torch.tensor([number[name] for name in names]), torch.tensor(groups)
    )


def _entries(folder: Path) -> list[Path]:
    paths = sorted(folder.iterdir())
    return [path for path in paths if not path.name.startswith(".") and path.name.lower() not in _LITTER]


def _holds_classes(path: Path) -> bool:
    """A class may be called "train" too, but then it holds pictures, not folders."""
    return (
        path.name.lower() in ("train", "training") and path.is_dir() and any(map(Path.is_dir, _entries(path)))
    )


def _train_then_test(paths: list[Path], folder: Path) -> list[Path]:
    # A file unpacked beside its archive is the same file.
    paths = [path for path in paths if path.suffix != ".gz" or path.with_suffix("") not in paths]
    tests = [path for path in paths if _TEST_NAME.search(path.name)]
    trains = [path for path in paths if path not in tests]
    if len(trains) != 1 or len(tests) > 1:
        found = ", ".join(path.name for path in paths)
        raise InputError(f"{folder} must hold one training set and at most one test set, not: {found}")
    return trains + tests


def _read_idx_pair(path: Path) -> _Part:
    stem = re.sub(r"images([-.])idx\d", r"labels\1idx1", path.name.removesuffix(".gz"))
    labels_path = next((p for p in (path.with_name(stem), path.with_name(stem + ".gz")) if p.is_file()), None)
    if labels_path is None:
        raise InputError(f"{path} has no {stem} beside it")
    images, labels = _read_idx(path), _read_idx(labels_path)
    if images.ndim != 3 or labels.shape != images.shape[:1]:
        raise InputError(
            f"{path.name} has shape {images.shape} and its labels {labels.shape}; they must pair up"
        )
    return images[:, None], labels.tolist()


def _read_idx(path: Path) -> NDArray[np.uint8]:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            magic = file.read(4)
            if len(magic) < 4 or magic[:3] != b"\0\0\x08" or magic[3] not in (1, 3):
                raise InputError(f"{path} is not an idx file of unsigned bytes")
            shape = [int.from_bytes(file.read(4)) for _ in range(magic[3])]
            size = math.prod(shape)
            if not 0 < size <= MAX_BYTES:
                raise InputError(f"{path} declares {size} bytes; from 1 to {MAX_BYTES} are supported")
            content = file.read(size + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is not a whole gzip file: {error}") from error
    if len(content) != size:
        raise InputError(f"{path} does not hold the {size} bytes that it declares")
    return np.frombuffer(content, np.uint8).reshape(shape)


def _read_class_folders(folder: Path, size: int) -> _Part:
    files = {path.name: _entries(path) for path in _entries(folder) if path.is_dir()}
    if not files:
        raise InputError(f"{folder} holds neither *-images-idx3-ubyte files nor a folder per class")
    if empty := [name for name, paths in files.items() if not paths]:
        raise InputError(f"the class folder {folder / empty[0]} is empty")
    names = [name for name, paths in files.items() for _ in paths]
    if len(names) * 3 * size * size > MAX_BYTES:
        raise InputError(f"{len(names)} images of {size}x{size} exceed {MAX_BYTES} bytes; lower --side")
    return np.stack([_read_picture(path, size) for paths in files.values() for path in paths]), names


def _read_picture(path: Path, size: int) -> NDArray[np.uint8]:
    return resize(read_image(path), Size(size, size)).transpose(2, 0, 1)
