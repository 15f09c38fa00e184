"""A pair of idx files, plain or packed. The first byte is the length of the labels' file."""

import gzip
import struct
from contextlib import suppress

from wayside.errors import InputError
from wayside.safety.pacbayes.readers import read_images

_labels, _images = b"\0\0\x08\x01\0\0\0\3\0\1\2", struct.pack(">4I", 0x803, 3, 2, 2) + bytes(range(12))
SEEDS = [bytes([len(_labels)]) + _labels + images for images in (_images, gzip.compress(_images, mtime=0))]


def check(content, folder):
    cut = 1 + sum(content[:1])
    labels, images = content[1:cut], content[cut:]
    (folder := folder / (suffix := ".gz" if images.startswith(b"\x1f") else "")).mkdir(exist_ok=True)
    (folder / "train-labels-idx1-ubyte").write_bytes(labels)
    (folder / f"train-images-idx3-ubyte{suffix}").write_bytes(images)
    with suppress(InputError):
        assert len(read_images(folder, 8).examples) == len(labels) - 8
