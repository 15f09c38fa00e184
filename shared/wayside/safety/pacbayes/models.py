"""The built-in classifiers. Each takes the shape of one input, (channels, height, width)."""

import importlib
import runpy

import torch
from torch import Tensor, nn

from wayside.errors import InputError

Shape = tuple[int, ...]


class _ChannelsLast(nn.Module):
    """Pooling is several times faster in this layout. Users' models do without: it breaks `view`."""

    def forward(self, images: Tensor) -> Tensor:
        # `contiguous` would leave a one-channel image as it is.
        return torch.empty_like(images, memory_format=torch.channels_last).copy_(images)


def shallow_cnn(shape: Shape, classes: int) -> nn.Module:
    """For a data-free prior, where every weight that has to move costs divergence."""
    layers = [nn.Conv2d(shape[0], 16, 5), *_pool(2), nn.Conv2d(16, 32, 5), *_pool(2), nn.Flatten()]
    return nn.Sequential(_ChannelsLast(), *layers, nn.Linear(_width(layers, shape), classes))


def deep_cnn(shape: Shape, classes: int) -> nn.Module:
    """For a learnt prior, where only accuracy counts."""
    layers = [
        *(nn.Conv2d(shape[0], 16, 5, stride=2, padding=2), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.BatchNorm2d(32), *_pool(2)),
        *(nn.Conv2d(32, 48, 3, padding=1), nn.BatchNorm2d(48), *_pool(2)),
        nn.Flatten(),
    ]
    hidden = nn.Linear(_width(layers, shape), 128)
    return nn.Sequential(
        _ChannelsLast(), *layers, hidden, nn.ReLU(), nn.Dropout(0.2), nn.Linear(128, classes)
    )


def paper_cnn(shape: Shape, classes: int) -> nn.Module:
    """Ma et al.'s network for 228x228 images. The pooling is inferred from their layer sizes."""
    layers = [
        *(nn.Conv2d(shape[0], 10, 13), nn.ReLU(), nn.Conv2d(10, 15, 9), *_pool(4)),
        *(nn.Conv2d(15, 20, 3), nn.ReLU(), nn.Conv2d(20, 30, 2), *_pool(2)),
        nn.Flatten(),
    ]
    return nn.Sequential(
        _ChannelsLast(), *layers, nn.Linear(_width(layers, shape), 100), nn.ReLU(), nn.Linear(100, classes)
    )


def build_users_model(reference: str) -> nn.Module:
    """Call, with no arguments, the function or class that `FILE.py:NAME` or `MODULE:NAME` names."""
    source, _, name = reference.rpartition(":")
    if not (source and name):
        raise InputError(f"a model is named as FILE.py:NAME or MODULE:NAME, not {reference!r}")
    try:
        names = runpy.run_path(source) if source.endswith(".py") else vars(importlib.import_module(source))
        if name not in names:
            raise InputError(f"{source} defines no {name}")
        model = names[name] if isinstance(names[name], nn.Module) else names[name]()
    except (ImportError, SyntaxError, TypeError) as error:
        raise InputError(f"cannot build the model {reference}: {error}") from error
    if not isinstance(model, nn.Module):
        raise InputError(f"{reference} gave a {type(model).__name__}, not a torch.nn.Module")
    return model


def forget_weights(model: nn.Module) -> None:
    """Draw every weight afresh, since a model that arrives trained may have seen the bound's data."""
    for name, module in model.named_modules():
        reset = getattr(module, "reset_parameters", None)
        if callable(reset):
            reset()
        elif [*module.parameters(recurse=False), *module.buffers(recurse=False)]:
            raise InputError(
                f"{name or type(module).__name__} holds weights but has no reset_parameters(); add one, or "
                "use --prior given if the model never saw this data"
            )


def _pool(size: int) -> list[nn.Module]:
    # The same function as ReLU then pooling, on a fraction of the numbers.
    return [nn.MaxPool2d(size), nn.ReLU()]


@torch.no_grad()
def _width(layers: list[nn.Module], shape: Shape) -> int:
    features = nn.Sequential(*layers).eval()
    try:
        return int(features(torch.zeros(1, *shape)).shape[1])
    except RuntimeError as error:
        raise InputError(f"images of {shape[-1]}x{shape[-2]} are too small for this network") from error
