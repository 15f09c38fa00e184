"""The stochastic hazard classifier: is a near vehicle ahead? One Gaussian layer on the frozen model.

Its prior is centred on the answer that the model's own detector gives, and so needs no data of its own.
"""

from dataclasses import replace

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor, nn
from torch.nn import functional

from wayside.perception.predictor import DISPLAY, Prediction
from wayside.safety.assess import hazards
from wayside.safety.pacbayes.comparison import Comparison, compare_bounds
from wayside.safety.pacbayes.examples import Examples
from wayside.safety.pacbayes.recipe import Prior, Recipe
from wayside.safety.progress import Stages

CLASSIFIER_ERRS = "hazard_classifier_errs"
LOWEST_SCORE = 0.02

_PRIOR_STD = 0.2
_MOST_EVIDENCE = 3.0
# Puts a box's nearness on the scale of its score's logit.
_NEARNESS_WEIGHT = 10.0


def features(prediction: Prediction, trunk_map: Tensor) -> Tensor:
    """The detector's evidence, positive when it says yes; then the trunk's features ahead, at unit length.

    `trunk_map` is (channels, height, width). Nothing is scaled by statistics of the assessed frames.
    """
    corners, scores = hazards.detected_vehicles(prediction)
    sureness = logit(scores) - logit(DISPLAY.score)
    evidence = np.minimum(sureness, _NEARNESS_WEIGHT * hazards.nearness(corners, prediction.size.width))
    strongest = min(float(evidence.max(initial=-_MOST_EVIDENCE)), _MOST_EVIDENCE)
    ahead = trunk_map[:, :, hazards.middle(trunk_map.shape[2], hazards.LANE_STRIP)].mean((1, 2))
    return torch.cat([torch.tensor([strongest]), functional.normalize(ahead, dim=0)])


def certify_classifier(examples: Examples, recipe: Recipe, stages: Stages) -> Comparison:
    head = nn.Linear(examples.inputs.shape[1], 2).requires_grad_(False)
    head.bias.zero_()
    head.weight.zero_()[:, 0] = torch.tensor([-0.5, 0.5])
    noise = _PRIOR_STD / float(head.weight.square().mean().sqrt())
    return compare_bounds(
        lambda: head, examples, None, replace(recipe, prior=Prior.GIVEN, prior_noise=noise), stages
    )
