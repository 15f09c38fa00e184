"""All that a run needs in order to go on after an interruption, and its file."""

import copy
from pathlib import Path
from typing import Any

import torch

from wayside.checkpoint import Checkpoint
from wayside.errors import InputError
from wayside.perception.model.store import to_arrays
from wayside.perception.training.trainer import Trainer

_KIND = "perception-training-state"
_SLOWEST_AVERAGE = 0.002


class RunState:
    """`identity` is JSON data that must be the same for a run to be resumed."""

    def __init__(self, trainer: Trainer, identity: dict[str, Any]) -> None:
        self.trainer, self.identity = trainer, identity
        self.average = copy.deepcopy(trainer.model)
        self.history: list[dict[str, Any]] = []
        self.steps = 0
        self._averaged, self._live = (
            [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]
            for model in (self.average, trainer.model)
        )

    def count_step(self) -> None:
        """Update the exponential moving average. It forgets fast at first, for the sake of short runs."""
        torch._foreach_lerp_(self._averaged, self._live, max(_SLOWEST_AVERAGE, 20 / (20 + self.steps)))
        self.steps += 1

    def save(self, path: Path) -> None:
        tensors = self.trainer.model.state_dict(prefix="model/") | self.average.state_dict(prefix="average/")
        for number, optimiser in enumerate(self.trainer.optimisers):
            for index, moments in optimiser.state_dict()["state"].items():
                tensors |= {f"optimiser{number}/{index}.{name}": each for name, each in moments.items()}
        config = {"kind": _KIND, "identity": self.identity, "history": self.history, "steps": self.steps}
        Checkpoint(to_arrays(tensors), config).save(path)

    def load(self, path: Path) -> None:
        saved = Checkpoint.load(path)
        for key, value in self.identity.items():
            if (before := saved.config.get("identity", {}).get(key)) != value:
                raise InputError(
                    f"{path.parent} holds a run whose {key.replace('_', ' ')} was {before}, not {value}; "
                    "repeat its settings to resume it, or choose another --out"
                )

        def part(prefix: str) -> dict[str, torch.Tensor]:
            names = [name for name in saved.tensors if name.startswith(prefix)]
            return {name.removeprefix(prefix): torch.tensor(saved.tensors[name]) for name in names}

        self.trainer.model.load_state_dict(part("model/"))
        self.average.load_state_dict(part("average/"))
        for number, optimiser in enumerate(self.trainer.optimisers):
            weights = [weight for group in optimiser.param_groups for weight in group["params"]]
            moments: dict[int, dict[str, torch.Tensor]] = {}
            for key, tensor in part(f"optimiser{number}/").items():
                index, name = key.split(".")
                # Fused Adam pairs a weight with its moments by their place in memory, so layouts must match.
                laid_out = torch.empty_like(weights[int(index)]).copy_(tensor) if tensor.ndim else tensor
                moments.setdefault(int(index), {})[name] = laid_out
            optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
        self.history, self.steps = saved.config["history"], saved.config["steps"]
