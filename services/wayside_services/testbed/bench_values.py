"""The models and gradients of the benchmark's vehicles: windows on one file of noise, which all map.

Windows may overlap, but no two put a value in the same place, so they are uncorrelated.
"""

from functools import cached_property
from pathlib import Path

import numpy as np

from wayside.checkpoint import Tensors
from wayside.sharing.field import blocks
from wayside.sharing.fixed_point import Reals

TENSOR = "weights"
SPREAD = 0.01
_SPAN = 2**26
"""The windows start within this many values: more than any cache holds, and less than a fleet's models."""


class Values:
    def __init__(self, path: Path, vehicles: int, parameters: int) -> None:
        self._path, self._vehicles, self._parameters = path, vehicles, parameters
        self._stride = min(parameters, _SPAN // (2 * vehicles))

    def draw(self) -> None:
        random = np.random.default_rng(0)
        with self._path.open("wb") as file:
            for block in blocks(0, self._parameters + (2 * self._vehicles - 1) * self._stride):
                file.write((SPREAD * random.standard_normal(block.stop - block.start, np.float32)).data)

    def model(self, vehicle: int) -> Tensors:
        return {TENSOR: self._window(2 * vehicle)}

    def gradient(self, vehicle: int) -> Tensors:
        return {TENSOR: self._window(2 * vehicle + 1)}

    def largest_error(self, published: Tensors) -> float:
        """Against the exact mean of all the models."""
        total = np.zeros(self._parameters, np.float64)
        for vehicle in range(self._vehicles):
            total += self.model(vehicle)[TENSOR]
        total /= self._vehicles
        total -= published[TENSOR]
        return float(max(total.max(), -total.min()))

    def _window(self, number: int) -> Reals:
        return np.asarray(self._noise[number * self._stride :][: self._parameters])

    @cached_property
    def _noise(self) -> Reals:
        return np.memmap(self._path, np.float32, "r")
