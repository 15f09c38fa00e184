"""Muon for the filters that BatchNorm follows. On a short budget it learns far more per picture than Adam."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.9
# Jordan et al., "Muon", 2024: five rounds of this polynomial take every singular value close to 1.
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_ROUNDS = 5


class SphericalMuon(torch.optim.Optimizer):
    """Steps along the orthogonalised momentum, keeping each filter bank at its first norm.

    BatchNorm cancels a bank's scale, so only its direction matters. `lr` is the angle of one step in
    radians: the same for fresh and pretrained weights, with no weight decay to tune.
    """

    def __init__(self, groups: Iterable[dict[str, Any]], precision: torch.dtype) -> None:
        super().__init__(groups, {"lr": 0.0})
        self.precision = precision

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            by_shape: dict[torch.Size, list[Tensor]] = {}
            for weight in group["params"]:
                if weight.grad is not None:
                    by_shape.setdefault(weight.shape, []).append(weight)
            for weights in by_shape.values():
                self._step_alike(weights, group["lr"])

    def _step_alike(self, weights: list[Tensor], angle: float) -> None:
        """Banks of one shape go through the matrix products together."""
        pushes = []
        for weight in weights:
            state = self.state[weight]
            if not state:
                state.update(momentum=torch.zeros_like(weight), norm=weight.norm())
            assert weight.grad is not None
            state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
            pushes.append(weight.grad.lerp(state["momentum"], _MOMENTUM).flatten(1))
        directions = _unit(_orthogonalise(_unit(torch.stack(pushes)).to(self.precision)).float())
        for weight, direction in zip(weights, directions, strict=True):
            norm = self.state[weight]["norm"]
            weight.addcmul_(direction.reshape(weight.shape), norm, value=-angle)
            weight.mul_(norm / weight.norm().clamp(min=1e-20))


def _unit(matrices: Tensor) -> Tensor:
    unit: Tensor = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-20)
    return unit


def _orthogonalise(matrices: Tensor) -> Tensor:
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT).mT
    linear, cubic, quintic = _NEWTON_SCHULZ
    for _ in range(_ROUNDS):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=linear)
    return matrices
