"""Any torch module's state as arrays of the same types, and which of them are frozen or tied."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from wayside.checkpoint import BFLOAT16, DTYPES, Tensors
from wayside.errors import InputError

_STORABLE = {f"torch.{dtype.name}" for dtype in DTYPES.values()}


def check_storable(model: nn.Module) -> None:
    for name, tensor in _state(model).items():
        if nn.parameter.is_lazy(tensor) or tensor.is_meta:
            raise InputError(f"the model's {name} has no values yet; initialise it in build_model")
        if tensor.layout != torch.strided or str(tensor.dtype) not in _STORABLE:
            kind = tensor.dtype if tensor.layout == torch.strided else tensor.layout
            raise InputError(f"the model's {name} is {kind}; use dense floats of 16 to 64 bits, or integers")


def arrays_of(model: nn.Module) -> Tensors:
    """On the CPU these are views of the model's own memory."""
    return {name: _array(tensor) for name, tensor in _state(model).items()}


def load_arrays(model: nn.Module, tensors: Tensors) -> None:
    extras = {name: entry for name, entry in model.state_dict().items() if not isinstance(entry, Tensor)}
    try:
        model.load_state_dict(extras | {name: _tensor(values) for name, values in tensors.items()})
    except RuntimeError as error:
        cause = " ".join(str(error).split())
        raise InputError(f"the fleet's model does not fit this member's task: {cause}") from error
    model.zero_grad()  # What is left from the last round belongs to other weights.


def frozen_names(model: nn.Module) -> list[str]:
    """The parameters that take no gradient."""
    state = _state(model)
    learning = {_memory(tensor) for tensor in state.values() if tensor.requires_grad}
    return [
        name
        for name, tensor in state.items()
        if isinstance(tensor, nn.Parameter) and _memory(tensor) not in learning
    ]


def tied_names(model: nn.Module) -> dict[str, str]:
    """Each further name of a tensor, with its first."""
    first: dict[object, str] = {}
    names = {name: first.setdefault(_memory(each), name) for name, each in _state(model).items()}
    return {name: original for name, original in names.items() if name != original}


def _state(model: nn.Module) -> dict[str, Tensor]:
    """Extra state that is no tensor stays with each member."""
    return {name: each for name, each in model.state_dict(keep_vars=True).items() if isinstance(each, Tensor)}


def _memory(tensor: Tensor) -> object:
    return tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def _array(tensor: Tensor) -> NDArray[Any]:
    if tensor.dtype == torch.bfloat16:  # torch and NumPy exchange only its bits.
        return np.asarray(tensor.detach().view(torch.int16).numpy(force=True).view(BFLOAT16))
    return tensor.numpy(force=True)


def _tensor(values: NDArray[Any]) -> Tensor:
    if values.dtype == BFLOAT16:
        return torch.tensor(values.view(np.int16)).view(torch.bfloat16)
    return torch.tensor(values)
