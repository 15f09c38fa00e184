"""A tiny model whose every honest update is known, so that any published model can be checked."""

import time
import zlib
from collections import Counter

import numpy as np

from wayside.checkpoint import Checkpoint

SIZE = 10_000


def first_model(size=SIZE):
    return Checkpoint({"weights": np.zeros(size, np.float32)}, {"kind": "test"})


def update_of(vehicle, size=SIZE):
    return 0.01 * np.random.default_rng(zlib.crc32(vehicle.encode())).standard_normal(size, np.float32)


def expected_weights(records, size=SIZE):
    """The exact sum of each published round's mean, with stale updates damped as vehicles damp them."""
    shares = Counter()
    for record in records:
        for vehicle in record["selected"]:
            shares[vehicle] += (
                1 / np.sqrt(1 + record["scores"][vehicle]["model_age"]) / len(record["selected"])
            )
    return sum(
        (share * update_of(vehicle, size).astype(float) for vehicle, share in shares.items()), np.zeros(size)
    )


class SteadyTrainer:
    def __init__(self, vehicle, seconds=0.0, factor=1.0):
        self.vehicle, self.seconds, self.factor = vehicle, seconds, factor

    def train(self, tensors, turn):
        time.sleep(self.seconds)
        weights = tensors["weights"]
        return {"weights": weights + self.factor * update_of(self.vehicle, weights.size)}

    def gradient(self, tensors, turn):
        return {"weights": update_of(f"the gradient of {self.vehicle}", tensors["weights"].size)}

    def losses(self, tensors, turn):
        return {"trunk": 1.0}
