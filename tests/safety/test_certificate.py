import math
from dataclasses import replace

import pytest
import torch
from torch import nn

from wayside.errors import InputError
from wayside.safety import bounds
from wayside.safety.pacbayes import comparison
from wayside.safety.pacbayes.certificate import certify
from wayside.safety.pacbayes.examples import Examples
from wayside.safety.pacbayes.network import StochasticNetwork
from wayside.safety.pacbayes.objectives import ConditionalGaussian, error_probability
from wayside.safety.pacbayes.recipe import Prior, Recipe
from wayside.safety.pacbayes.training import train_posterior
from wayside.safety.progress import quiet

pytestmark = pytest.mark.usefixtures("seeded_torch")

DELTAS = {"delta": 0.025, "monte_carlo_delta": 0.01}
QUICK = Recipe(prior_steps=60, steps=100, draws=50000)


def blobs(count):
    labels = torch.randint(3, (count,))
    return Examples.independent(torch.randn(count, 3) + 4 * torch.eye(3)[labels], labels)


def test_over_500_trials_the_bound_fails_no_more_often_than_its_delta_allows():
    """Inputs are 200 equally likely points and a tenth of the labels flip, so the risk is a finite sum."""
    points = torch.randn(200, 12)
    classes = (points[:, 0] > 0).long()
    failures = optimistic = monte_carlo_failures = 0
    limits = []
    for seed in range(1, 501):
        torch.manual_seed(seed)
        rows = torch.randint(200, (1000,))
        examples = Examples.independent(points[rows], classes[rows] ^ (torch.rand(1000) < 0.1))
        network = StochasticNetwork(nn.Linear(12, 2), points[:3], noise=1.0)
        train_posterior(network, examples, ConditionalGaussian(), 20, 0.025, quiet)
        certificate = certify(network, examples, draws=5000, **DELTAS)
        with torch.no_grad():
            risk = 0.1 + 0.8 * float(error_probability(*network.score_moments(points), classes).mean())
            empirical = float(
                error_probability(*network.score_moments(examples.inputs), examples.labels).mean()
            )
        failures += certificate.bound < risk
        optimistic += certificate.sampled_error < risk
        monte_carlo_failures += bounds.monte_carlo_bound(certificate.sampled_error, 5000, 0.01) < empirical
        limits.append(certificate.bound)
    print(f"{failures=} {monte_carlo_failures=} {optimistic=} mean bound {sum(limits) / 500:.3f}")
    assert failures <= 0.035 * 500
    assert monte_carlo_failures <= 0.01 * 500
    # The trial has teeth: the uncorrected error fails it, and the bound is not simply 1.
    assert optimistic > 5 * 0.035 * 500
    assert max(limits) < 0.5


def test_copies_of_an_example_add_nothing_and_a_drive_weighs_as_one():
    model = nn.Linear(1, 2, bias=False).requires_grad_(False)
    model.weight.copy_(torch.tensor([[-1.0], [1.0]]))
    # One long drive on which the model is always wrong, and nine short ones on which it is right.
    groups = torch.tensor([0] * 91 + list(range(1, 10)))
    examples = Examples(torch.ones(100, 1), (groups > 0).long(), groups)
    network = StochasticNetwork(model, examples.inputs[:3], noise=1e-3)
    certificate = certify(network, examples, draws=1000, **DELTAS)
    assert (certificate.examples, certificate.sampled_error) == (10, 0.1)
    assert certificate.confidence == pytest.approx(0.965)
    first, second = examples.split(0.5)
    assert not set(first.groups.tolist()) & set(second.groups.tolist())


@pytest.mark.parametrize("value", [0.0, math.nan])
def test_a_tie_or_a_nan_is_an_error(value):
    examples = Examples.independent(torch.full((10, 2), value), torch.zeros(10, dtype=torch.long))
    network = StochasticNetwork(nn.Linear(2, 2, bias=False), torch.randn(3, 2), noise=1.0)
    assert comparison.measure_error(network, examples, comparison.Draw.MEAN) == 1


def test_a_learnt_prior_the_bound_and_the_test_share_no_example(monkeypatch):
    given = {}

    def spy(name):
        function = getattr(comparison, name)

        def recording(model, examples, *arguments, **options):
            given.setdefault(name, set(examples.groups.tolist()))
            return function(model, examples, *arguments, **options)

        monkeypatch.setattr(comparison, name, recording)

    for name in ("train_prior", "certify", "measure_error"):
        spy(name)
    summary = comparison.compare_bounds(lambda: nn.Linear(3, 3), blobs(1000), None, QUICK).summary
    assert sorted(map(len, given.values())) == [200, 400, 400]
    assert len(set.union(*given.values())) == 1000
    assert summary["conditional_gaussian"]["examples"] == 400


def test_a_data_free_certificate_is_useful_repeatable_and_pays_for_its_choices():
    examples, recipe = blobs(2000), replace(QUICK, prior=Prior.DATA_FREE, priors_tried=20)
    first, second = (comparison.compare_bounds(lambda: nn.Linear(3, 3), examples, None, recipe) for _ in "ab")
    assert first.summary == second.summary
    assert first.summary["conditional_gaussian"]["test_error"] < first.certificate.bound < 0.12
    assert first.certificate.prior_choice_nats == pytest.approx(math.log(64 * 20))
    assert first.certificate.bound < first.summary["vc"]["bound"] < 1


def test_a_models_own_weights_are_the_prior_only_when_asked():
    def trained():
        model = nn.Linear(3, 3, bias=False)
        nn.init.eye_(model.weight)
        return model

    for prior in (Prior.GIVEN, Prior.DATA_FREE):
        recipe = replace(QUICK, prior=prior, steps=1)
        network = comparison.compare_bounds(trained, blobs(50), None, recipe).network
        assert network.layers[0].weights.prior_mean.equal(torch.eye(3)) == (prior is Prior.GIVEN)


def test_too_few_examples_or_outputs_are_refused():
    with pytest.raises(InputError, match="too few examples"):
        comparison.compare_bounds(lambda: nn.Linear(3, 3), blobs(12), None, QUICK)
    with pytest.raises(InputError, match="labels need 3"):
        comparison.compare_bounds(lambda: nn.Linear(3, 2), blobs(100), None, QUICK)
