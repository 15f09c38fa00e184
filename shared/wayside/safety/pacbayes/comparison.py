"""One certification from end to end: a prior, both PAC-Bayes methods, the VC bound and the test bound."""

import copy
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import nn

from wayside.errors import InputError
from wayside.safety import bounds
from wayside.safety.pacbayes.certificate import Certificate, certify, measure_error
from wayside.safety.pacbayes.examples import Examples
from wayside.safety.pacbayes.layers import Draw
from wayside.safety.pacbayes.models import forget_weights
from wayside.safety.pacbayes.network import StochasticNetwork
from wayside.safety.pacbayes.objectives import ConditionalGaussian, Objective, surrogate
from wayside.safety.pacbayes.recipe import Prior, Recipe
from wayside.safety.pacbayes.training import train_posterior, train_prior
from wayside.safety.progress import Stages, quiet_stages

_TEST_SHARE = 0.2
# Trained weights are worth staying close to.
_NOISE = {Prior.DATA_FREE: 1.0, Prior.LEARNT: 0.05, Prior.GIVEN: 0.05}
_PRIOR_ASSUMPTION = {
    Prior.DATA_FREE: "The prior is random, and the network was chosen without regard to these examples.",
    Prior.LEARNT: "The prior's settings were chosen without regard to the examples that it was not given.",
    Prior.GIVEN: "The given weights never saw any of these examples. This is declared, not checked.",
}
_STOCHASTIC = "the stochastic network: weights drawn afresh for each input"
_MEAN = "the conditional Gaussian network with its mean weights"


@dataclass(frozen=True)
class Comparison:
    """`network` and `certificate` are the conditional Gaussian ones; `summary` holds all four bounds."""

    network: StochasticNetwork
    certificate: Certificate
    summary: dict[str, Any]
    input_shape: tuple[int, ...]


def compare_bounds(
    build_model: Callable[[], nn.Module],
    examples: Examples,
    test: Examples | None,
    recipe: Recipe,
    stages: Stages = quiet_stages,
) -> Comparison:
    """Without `test`, a fifth of the examples is set aside for the test bound."""
    bounds.check_deltas(recipe.delta, recipe.monte_carlo_delta)
    torch.manual_seed(recipe.seed)
    if test is None:
        test, examples = examples.split(_TEST_SHARE)
    for_prior, for_bound = examples.split(recipe.prior_share if recipe.prior is Prior.LEARNT else 0)
    if (
        len(for_bound) < bounds.MIN_EXAMPLES
        or not test
        or (recipe.prior is Prior.LEARNT and len(for_prior) < 2)
    ):
        raise InputError(
            f"too few examples: {len(for_prior)} for the prior, {len(test)} for the test and "
            f"{len(for_bound)} for the bound, which needs {bounds.MIN_EXAMPLES}"
        )

    model = build_model()
    _check_classes(_wrap(model, examples, recipe), examples, test)
    if recipe.prior is not Prior.GIVEN:
        forget_weights(model)
    if recipe.prior is Prior.LEARNT:
        with stages("Training the prior") as progress:
            train_prior(model, for_prior, recipe.prior_steps, recipe.jitter, progress)

    network = _wrap(model, examples, recipe)
    standard = copy.deepcopy(network)
    certificate = _fit(network, for_bound, ConditionalGaussian(), recipe, stages, "conditional Gaussian")
    baseline = _fit(standard, for_bound, surrogate, recipe, stages, "standard PAC-Bayes")
    summary = {
        "conditional_gaussian": _describe(certificate, network, test),
        "standard_pac_bayes": _describe(baseline, standard, test),
        **_deterministic_bounds(network, examples, test, recipe.delta + recipe.monte_carlo_delta),
        "recipe": asdict(recipe),
        "assumptions": [
            "The examples are independent draws from the distribution that the classifier will meet.",
            _PRIOR_ASSUMPTION[recipe.prior],
            f"At most {recipe.priors_tried} prior(s) were compared on these examples.",
            "Each bound holds at its own confidence. To take the least of them, add their deltas.",
        ],
    }
    return Comparison(network, certificate, summary, tuple(examples.inputs.shape[1:]))


def _wrap(model: nn.Module, examples: Examples, recipe: Recipe) -> StochasticNetwork:
    probe, _ = examples.batch(torch.arange(3))
    tune = recipe.prior is Prior.DATA_FREE
    network = StochasticNetwork(model, probe, recipe.prior_noise or _NOISE[recipe.prior], tune_prior_std=tune)
    network.prior_choice_nats += math.log(recipe.priors_tried)
    return network


def _check_classes(network: StochasticNetwork, examples: Examples, test: Examples) -> None:
    scored = network(examples.batch(torch.arange(3))[0]).shape[1]
    needed = max(2, int(examples.labels.max()) + 1, int(test.labels.max()) + 1)
    if scored < needed:
        raise InputError(f"the model scores {scored} class(es), but the labels need {needed}")


def _fit(
    network: StochasticNetwork,
    examples: Examples,
    objective: Objective,
    recipe: Recipe,
    stages: Stages,
    name: str,
) -> Certificate:
    with stages(f"Training, {name}") as progress:
        train_posterior(network, examples, objective, recipe.steps, recipe.delta, progress)
    with stages(f"Certifying, {name}") as progress:
        return certify(
            network,
            examples,
            draws=recipe.draws,
            delta=recipe.delta,
            monte_carlo_delta=recipe.monte_carlo_delta,
            progress=progress,
        )


def _describe(certificate: Certificate, network: StochasticNetwork, test: Examples) -> dict[str, Any]:
    test_error = measure_error(network, test, Draw.PER_EXAMPLE)
    return certificate.describe() | {"covers": _STOCHASTIC, "test_error": test_error}


def _deterministic_bounds(
    network: StochasticNetwork, seen: Examples, test: Examples, delta: float
) -> dict[str, dict[str, Any]]:
    test_error = measure_error(network, test, Draw.MEAN)
    shared = {"confidence": 1 - delta, "covers": _MEAN, "test_error": test_error}
    # The count of weights stands in for the VC dimension, which is larger: this flatters the bound.
    weights = sum(tensor.shift.numel() for tensor in network.gaussians())
    vc = bounds.vc_bound(measure_error(network, seen, Draw.MEAN), weights, len(seen), delta)
    bound, method = bounds.holdout_bound(test_error, len(test), len(test.labels), delta)
    return {
        "vc": {"bound": vc, **shared, "examples": len(seen), "weights": weights},
        "test": {"bound": bound, **shared, "examples": len(test), "method": method},
    }
