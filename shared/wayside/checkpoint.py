"""Model files: safetensors that carry their own configuration and format version. Needs no torch."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from wayside.errors import InputError
from wayside.files import write_atomically

FORMAT = 1
# One key only: safetensors writes several in a random order, and equal models must be equal bytes.
_METADATA_KEY = "wayside"
_LENGTH_BYTES = 8

Tensors = dict[str, NDArray[Any]]

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
DTYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype(bool),
    "BF16": BFLOAT16,
    **{f"F{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
    **{f"{kind}{bits}": np.dtype(f"<{kind.lower()}{bits // 8}") for kind in "IU" for bits in (8, 16, 32, 64)},
}
"""By safetensors' names."""


def is_real(tensor: NDArray[Any]) -> bool:
    """NumPy does not count bfloat16 among its floats."""
    return bool(tensor.dtype == BFLOAT16 or np.issubdtype(tensor.dtype, np.floating))


@dataclass(frozen=True)
class Checkpoint:
    """`config` is JSON data that says how to build the model; its `kind` names the model family."""

    tensors: Tensors = field(repr=False)
    config: dict[str, Any]

    def to_bytes(self) -> bytes:
        description = json.dumps({"format": FORMAT, "config": self.config}, sort_keys=True)
        # safetensors writes a strided array's memory as it lies, which would scramble the values.
        tensors = {name: np.require(tensor, requirements="C") for name, tensor in self.tensors.items()}
        return safetensors.numpy.save(tensors, {_METADATA_KEY: description})

    def save(self, path: Path) -> None:
        write_atomically(path, self.to_bytes())

    @classmethod
    def from_bytes(cls, content: memoryview) -> "Checkpoint":
        """Views into bytes that a signed hash vouches for. The library would copy them twice."""
        start = _LENGTH_BYTES + int.from_bytes(content[:_LENGTH_BYTES], "little")
        try:
            header, data = json.loads(bytes(content[_LENGTH_BYTES:start])), content[start:]
            config = read_config("the model", header.pop("__metadata__", {}))
            tensors = {name: _view(data, entry) for name, entry in header.items()}
        except (AttributeError, KeyError, TypeError, ValueError, RecursionError) as error:
            raise InputError(f"the model is not a whole safetensors file: {error!r}") from error
        return cls(tensors, config)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        if not path.is_file():
            raise InputError(f"there is no model file at {path}")
        try:
            with safe_open(path, framework="numpy") as file:
                config = read_config(path, file.metadata() or {})
                for name in file.offset_keys():
                    if (kind := file.get_slice(name).get_dtype()) not in DTYPES:
                        raise InputError(f"{path} holds {name} as {kind}, a type that Wayside does not read")
                return cls({name: file.get_tensor(name) for name in file.offset_keys()}, config)
        except (SafetensorError, ValueError) as error:
            raise InputError(f"{path} is not a whole safetensors file: {error}") from error


def _view(data: memoryview, entry: dict[str, Any]) -> NDArray[Any]:
    start, end = entry["data_offsets"]
    return np.frombuffer(data[start:end], DTYPES[entry["dtype"]]).reshape(entry["shape"])


def read_config(path: Path | str, metadata: dict[str, str]) -> dict[str, Any]:
    try:
        description = json.loads(metadata[_METADATA_KEY])
        version, config = description["format"], dict(description["config"])
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a Wayside model: it does not carry its configuration") from error
    if version != FORMAT:
        raise InputError(f"{path} has model format {version}; this release reads format {FORMAT}")
    return config
