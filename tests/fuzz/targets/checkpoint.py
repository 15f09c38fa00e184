"""Model files, by our own reader of bytes and by the library's reader of files."""

from contextlib import suppress

import numpy as np

from wayside.checkpoint import BFLOAT16, Checkpoint
from wayside.errors import InputError

_tensors = {
    "w": np.ones((2, 3), np.float32),
    "b": np.ones(4, BFLOAT16),
    "n": np.array(7),
    "e": np.ones(0, bool),
}
_sound = Checkpoint(_tensors, {"kind": "test"}).to_bytes()
_start = 8 + int.from_bytes(_sound[:8], "little")
SEEDS = [_sound, _sound[8:_start]]


def _read(reader, source):
    with suppress(InputError):
        return {
            name: (each.dtype, each.shape, each.tobytes()) for name, each in reader(source).tensors.items()
        }
    return None


def check(content, folder):
    if content.startswith(b"{"):  # A header alone, so that its length is always right.
        content = len(content).to_bytes(8, "little") + content + _sound[_start:]
    (path := folder / "model.safetensors").write_bytes(content)
    ours, theirs = _read(Checkpoint.from_bytes, memoryview(content)), _read(Checkpoint.load, path)
    assert ours is None or theirs is None or ours == theirs
