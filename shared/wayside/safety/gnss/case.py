"""Simulate, certify, and put the result into the receiver's fault tree."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from wayside.errors import InputError
from wayside.safety.fusion import Mission
from wayside.safety.gnss import signals
from wayside.safety.pacbayes.comparison import Comparison, compare_bounds
from wayside.safety.pacbayes.examples import Examples
from wayside.safety.pacbayes.models import paper_cnn, shallow_cnn
from wayside.safety.pacbayes.readers import MAX_BYTES
from wayside.safety.pacbayes.recipe import Recipe
from wayside.safety.progress import Stages, quiet_stages
from wayside.safety.trees.analysis import analyse
from wayside.safety.trees.files import read_tree

RECEIVER_TREE = Path(__file__).with_name("receiver.toml")
# The network, and the side of its images.
PRESETS = {"small": (shallow_cnn, 32), "paper": (paper_cnn, 228)}


def run_case(
    preset: str, count: int, recipe: Recipe, mission: Mission, stages: Stages = quiet_stages
) -> Comparison:
    """A fifth of the `count` simulated signals is kept for the test bound."""
    build, side = PRESETS[preset]
    if count * side**2 > MAX_BYTES:
        raise InputError(f"the {preset} preset takes at most {MAX_BYTES // side**2:,} signals")
    with stages("Simulating signals") as progress:
        images, labels = signals.simulate(count, side, np.random.default_rng(recipe.seed), progress)
    examples = Examples.independent(torch.from_numpy(images), torch.from_numpy(labels))
    classes = list(signals.CLASSES)
    result = compare_bounds(lambda: build((1, side, side), len(classes)), examples, None, recipe, stages)
    result.summary["assumptions"].insert(
        0, "The signals are simulated. These bounds say nothing of real ones."
    )
    result.summary.update(
        classes=classes, inferred=list(signals.INFERRED), fault_tree=_receiver(result, mission)
    )
    return result


def _receiver(result: Comparison, mission: Mission) -> dict[str, Any]:
    tree = read_tree([RECEIVER_TREE])
    classifier = mission.failure_bound(result.certificate.bound)
    certified = replace(tree, probabilities=tree.probabilities | {"classifier": classifier})
    published, ours = (analyse(each, each.tops[0], probability_only=True) for each in (tree, certified))
    return {
        "as_published": published["probability"],
        "with_certificate": ours["probability"],
        "confidence": result.certificate.confidence,
        "demands": mission.demands,
        "errors_to_fail": mission.errors_to_fail,
    }
