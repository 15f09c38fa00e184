"""The certified classifier on disk: a certificate is about one posterior, so that one must be kept."""

from pathlib import Path

import torch
from torch import nn

from wayside.checkpoint import Checkpoint
from wayside.errors import InputError
from wayside.safety.pacbayes.network import StochasticNetwork

KIND = "stochastic-classifier"


def save_classifier(path: Path, network: StochasticNetwork, input_shape: tuple[int, ...]) -> None:
    tensors = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
    Checkpoint(tensors, {"kind": KIND, "input_shape": list(input_shape)}).save(path)


def load_classifier(path: Path, model: nn.Module) -> StochasticNetwork:
    """`model` gives the architecture; every weight comes from the file."""
    checkpoint = Checkpoint.load(path)
    if checkpoint.config.get("kind") != KIND:
        raise InputError(f"{path} is not a certified classifier")
    network = StochasticNetwork(model, torch.zeros(3, *checkpoint.config["input_shape"]), noise=1.0)
    try:
        network.load_state_dict({name: torch.tensor(array) for name, array in checkpoint.tensors.items()})
    except RuntimeError as error:
        raise InputError(f"{path} was made from another architecture: {error}") from error
    return network
