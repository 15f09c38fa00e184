import pytest
import torch
from torch import nn
from torch.distributions import Normal, kl_divergence

from wayside.errors import InputError
from wayside.safety.pacbayes.examples import Examples
from wayside.safety.pacbayes.layers import Draw, GaussianConvolution, GaussianLinear
from wayside.safety.pacbayes.models import deep_cnn, forget_weights, paper_cnn
from wayside.safety.pacbayes.network import StochasticNetwork
from wayside.safety.pacbayes.objectives import ConditionalGaussian, error_probability
from wayside.safety.pacbayes.storage import load_classifier, save_classifier
from wayside.safety.pacbayes.training import train_posterior
from wayside.safety.progress import quiet

pytestmark = pytest.mark.usefixtures("seeded_torch")


def test_the_error_probability_matches_the_worked_value():
    mean, variance = torch.tensor([[1, 0, 0.5, -1, 0.2]]), torch.tensor([[0.5, 1, 0.3, 2, 0.8]])
    assert float(error_probability(mean, variance, torch.tensor([0]))) == pytest.approx(0.50144, abs=1e-5)
    binary = error_probability(torch.tensor([[0.0, 1]]), torch.tensor([[0.25, 0.75]]), torch.tensor([1]))
    assert float(binary) == pytest.approx(0.158655, abs=1e-6)


@torch.no_grad()
def test_the_divergence_agrees_with_torch_distributions():
    network = StochasticNetwork(nn.Linear(4, 3), torch.randn(3, 4), noise=0.3)
    assert network.divergence() == 0
    expected = 0
    for tensor in network.gaussians():
        tensor.shift.normal_()
        tensor.log_spread.normal_()
        std = network.layers[0].prior_std
        expected += kl_divergence(Normal(*tensor.moments(std)), Normal(tensor.prior_mean, std)).sum()
    assert float(network.divergence(torch.float64)) == pytest.approx(float(expected), rel=1e-5)


@pytest.mark.parametrize(
    ("kind", "layer", "shape"),
    [
        (GaussianConvolution, nn.Conv2d(2, 4, 2, stride=2, padding=1, groups=2), (2, 2, 2)),
        (GaussianConvolution, nn.Conv1d(1, 2, 2, bias=False), (1, 4)),
        (GaussianLinear, nn.Linear(3, 2), (3,)),
        (GaussianLinear, nn.Linear(3, 2), (2, 3)),
    ],
)
@torch.no_grad()
def test_each_example_meets_its_own_draw_of_the_shared_weights(kind, layer, shape):
    gaussian, example = kind(layer, noise=1.0), torch.rand(1, *shape) + 0.5
    gaussian.draw = Draw.PER_EXAMPLE
    fast = torch.cat([gaussian(example.expand(100, *shape)).flatten(1) for _ in range(40)])

    def one_network():
        drawn = {name: p + gaussian.prior_std * torch.randn_like(p) for name, p in layer.named_parameters()}
        return torch.func.functional_call(layer, drawn, example).flatten()

    naive = torch.stack([one_network() for _ in range(3000)])
    scale = naive.var(0).max()
    assert (fast.mean(0) - naive.mean(0)).abs().max() < 0.1 * scale.sqrt()
    # Positions of one example covary as under shared weights, and neighbours in a batch do not.
    assert (fast.T.cov() - naive.T.cov()).abs().max() < 0.12 * scale
    assert torch.stack([fast[::2, 0], fast[1::2, 0]]).corrcoef()[0, 1].abs() < 0.08


def test_training_moves_only_what_the_divergence_pays_for():
    model = deep_cnn((1, 16, 16), 2).eval()
    examples = Examples.independent(torch.rand(20, 1, 16, 16), torch.arange(20) % 2)
    network = StochasticNetwork(model, examples.inputs[:3], noise=0.5, tune_prior_std=True)
    assert torch.allclose(network(examples.inputs, Draw.MEAN), model(examples.inputs), atol=1e-6)
    before = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    train_posterior(network.train(), examples, ConditionalGaussian(), 20, 0.025, quiet)
    moved = {name.split(".")[-1] for name, now in network.state_dict().items() if not before[name].equal(now)}
    assert {"shift", "log_spread"} <= moved <= {"shift", "log_spread", "log_scale"}
    assert all(float(layer.log_scale) % 0.25 == 0 for layer in network.layers)
    assert network.prior_choice_nats == pytest.approx(5 * 4.158883)


class Custom(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.first, self.last, self.run = nn.Linear(4, 4), nn.Linear(4, 2), forward

    def forward(self, inputs):
        return self.run(self, inputs)


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda m, x: m.last(m.first(m.first(x))), "one layer twice"),
        (lambda m, x: m.last(x - x.mean(0)), "mixes the examples"),
        (lambda m, x: -m.last(x), "must end in"),
        (lambda m, x: (m.last(x), x), "must end in"),
        (lambda m, x: m.last(x[:, :3]), "fails on inputs of shape"),
    ],
)
def test_a_model_that_the_method_does_not_cover_is_refused(forward, message):
    with pytest.raises(InputError, match=message):
        StochasticNetwork(Custom(forward), torch.randn(3, 4), noise=1.0)


def test_a_saved_classifier_is_the_one_that_was_certified(tmp_path):
    def build():
        return Custom(lambda m, x: m.last(m.first(x).relu()).log_softmax(1))

    inputs = torch.randn(3, 4)
    network = StochasticNetwork(build(), inputs, noise=0.2)
    nn.init.normal_(network.gaussians()[0].shift)
    save_classifier(tmp_path / "c.safetensors", network, (4,))
    outputs = []
    for each in (network, load_classifier(tmp_path / "c.safetensors", build())):
        torch.manual_seed(1)
        outputs.append(each(inputs))
    assert outputs[0].equal(outputs[1])


def test_weights_that_cannot_be_forgotten_are_refused():
    model = nn.Sequential(nn.Linear(2, 2))
    model.register_buffer("data_mean", torch.ones(2))
    with pytest.raises(InputError, match="reset_parameters"):
        forget_weights(model)


def test_the_papers_network_has_the_papers_sizes():
    model = paper_cnn((1, 228, 228), 5)
    assert model[-3].in_features == 17_280
    assert sum(map(torch.numel, model.parameters())) == 1_747_620
