"""One pass of the frozen model over the held-out frames."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import coo_array, csgraph
from torch import Tensor

from wayside.errors import InputError
from wayside.perception.config import VEHICLE
from wayside.perception.data.fingerprints import fingerprint
from wayside.perception.data.images import size_of
from wayside.perception.model.network import PerceptionModel, TorchNetwork
from wayside.perception.predictor import DISPLAY, Predictor, Thresholds, mask_at
from wayside.safety.assess import hazards
from wayside.safety.assess.classifier import LOWEST_SCORE, features
from wayside.safety.assess.held_out import HeldOut
from wayside.safety.pacbayes.examples import Examples
from wayside.safety.progress import Progress


@dataclass(frozen=True)
class Observations:
    # A row for each frame: the hazard classifier's input, whether a near vehicle is ahead, and the drive.
    examples: Examples
    # For each hazard, the frames that show it.
    hazards: dict[str, Tensor]


def observe(model: PerceptionModel, held_out: HeldOut, progress: Progress) -> Observations:
    if not hazards.vehicle_classes(model.config.classes):
        raise InputError(
            f"the model detects {', '.join(model.config.classes)}, and none of them is a vehicle"
        )
    network = TorchNetwork(model)
    predictor = Predictor(model.config, network)
    coarsest: list[Tensor] = []
    network.deployed.model.trunk.register_forward_hook(lambda _, __, maps: coarsest.append(maps[-1][0].cpu()))

    inputs, near_ahead, missed, lost, prints = [], [], [], [], []
    for done, frame in enumerate(held_out.frames, 1):
        sample = frame.load()
        assert sample.boxes is not None and sample.drivable is not None
        if sample.image in held_out.seen:
            raise InputError(
                f"the frame {frame.name} trained this model; a bound needs data that it never saw"
            )
        prediction = predictor(sample.image, Thresholds(LOWEST_SCORE, DISPLAY.overlap))
        vehicles, _ = sample.boxes.of_classes([VEHICLE])
        near = vehicles[hazards.nearness(vehicles, prediction.size.width) >= 0]
        inputs.append(features(prediction, coarsest.pop()))
        near_ahead.append(int(len(near) > 0))
        missed.append(hazards.any_missed(near, prediction))
        lost.append(
            hazards.lane_lost(sample.drivable, mask_at(prediction.drivable_logits, size_of(sample.drivable)))
        )
        prints.append(fingerprint(sample.image).hex())
        progress(done, len(held_out.frames))
    return Observations(
        Examples(torch.stack(inputs), torch.tensor(near_ahead), _independent_groups(held_out.drives, prints)),
        {hazards.NEAR_VEHICLE_MISSED: torch.tensor(missed), hazards.EGO_LANE_LOST: torch.tensor(lost)},
    )


def _independent_groups(drives: list[str], prints: list[str]) -> Tensor:
    """Drives that share a picture are one drive under two names."""
    drive, picture = (np.unique(keys, return_inverse=True)[1] for keys in (drives, prints))
    count = len(drives)
    links = coo_array((np.ones(count), (drive, count + picture)), shape=(2 * count, 2 * count))
    return torch.tensor(csgraph.connected_components(links, directed=False)[1][drive], dtype=torch.long)
