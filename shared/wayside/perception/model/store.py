"""A perception model to and from its file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from wayside.checkpoint import Checkpoint, Tensors
from wayside.errors import InputError
from wayside.perception.config import ModelConfig
from wayside.perception.model.network import PerceptionModel, build_model


def to_arrays(state: Mapping[str, torch.Tensor]) -> Tensors:
    return {name: tensor.detach().cpu().numpy() for name, tensor in state.items()}


def save_model(
    model: PerceptionModel, path: Path, notes: Mapping[str, Any] | None = None, half: bool = False
) -> None:
    """`notes` is JSON data for the file's configuration. `half` stores the filters in 16 bits."""
    tensors = to_arrays(model.state_dict())
    if half:
        tensors = {name: each.astype(np.float16) if each.ndim > 1 else each for name, each in tensors.items()}
    Checkpoint(tensors, {**(notes or {}), **model.config.to_json()}).save(path)


def adopt_weights(model: PerceptionModel, path: Path) -> None:
    """Copy a file's weights for fine-tuning. With other classes, the box head's last layers stay new."""
    source = load_model(path)
    if source.config.preset != model.config.preset:
        raise InputError(
            f"{path} is a {source.config.preset} model, so a {model.config.preset} cannot start from it"
        )
    state = source.state_dict()
    if source.config.classes != model.config.classes:
        state = {
            name: each
            for name, each in state.items()
            if not (name.startswith("boxes.") and ".output." in name)
        }
    model.load_state_dict(state, strict=False)


def load_model(path: Path) -> PerceptionModel:
    """In float32, on the CPU, in evaluation mode."""
    checkpoint = Checkpoint.load(path)
    model = build_model(ModelConfig.from_json(checkpoint.config, path))
    load_weights(model, checkpoint, path)
    return model.eval()


def load_weights(model: torch.nn.Module, checkpoint: Checkpoint, path: Path) -> None:
    for name, tensor in checkpoint.tensors.items():
        if not np.isfinite(tensor).all():
            raise InputError(f"{path} is damaged: {name} holds values that are not finite")
    try:
        model.load_state_dict({name: torch.tensor(tensor) for name, tensor in checkpoint.tensors.items()})
    except RuntimeError as error:
        raise InputError(
            f"{path} does not hold the tensors of a {checkpoint.config['model']} model"
        ) from error
