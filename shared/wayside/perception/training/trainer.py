"""The training step, and the order in which frames reach it."""

import os
import shutil
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, distributed

from wayside.errors import InputError
from wayside.perception.model.device import best_device, network_input, training_precision
from wayside.perception.model.layers import Conv
from wayside.perception.model.network import PerceptionModel
from wayside.perception.training.augment import Batch, View, make_batch
from wayside.perception.training.cache import FrameCache
from wayside.perception.training.losses import Losses
from wayside.perception.training.optimiser import SphericalMuon


@dataclass(frozen=True)
class Rates:
    """Peak learning rates."""

    filters: float
    """The angle of a Muon step."""
    others: float
    """Adam's, for norms, biases, depthwise filters and output layers."""
    pretrained: bool = False
    """Train the encoder gently, and leave its stem and depthwise filters, the dearest gradients, alone."""


_PRETRAINED_SHARE = 0.4


@dataclass(frozen=True)
class Step:
    frames: Sequence[int]
    view: View
    rate: float
    """The share of the peak rates."""
    seed: Sequence[int]


def shuffled_batches(count: int, batch_size: int, seed: Sequence[int]) -> list[list[int]]:
    """One pass over `count` frames. The last batch is filled up, so that no step is taken on a few frames."""
    order = np.random.default_rng(seed).permutation(count)
    batches: list[list[int]] = np.resize(order, (-(-count // batch_size), batch_size)).tolist()
    return batches


class Trainer:
    def __init__(self, model: PerceptionModel, cache: FrameCache, rates: Rates) -> None:
        self.device = best_device()
        self.precision = training_precision(self.device)
        self.model = model.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.cache = cache
        self.optimisers = _optimisers(model, rates, self.precision)
        self.losses = Losses()
        # Only a GPU waits for pictures. Threads suffice, since OpenCV releases the interpreter's lock.
        self.loader_threads = 0 if self.device.type == "cpu" else min(8, max(3, torch.get_num_threads()))

    def compile(self) -> None:
        """Fuse the element-wise work. Part by part, so that skipping a head compiles nothing new."""
        if self.device.type == "cpu" and not any(
            map(shutil.which, (os.environ.get("CXX", "g++"), "clang++"))
        ):
            raise InputError("--compile needs a C++ compiler on a CPU; install g++, or leave the flag out")
        for part in (*self.model.children(), *self.losses.children()):
            part.compile(dynamic=False)

    def run(self, steps: Iterable[Step]) -> Iterator[dict[str, Tensor]]:
        """Take each step and yield its heads' losses."""
        for step, batch in self._batches(steps):
            yield self._learn(batch, step.rate)

    def _batches(self, steps: Iterable[Step]) -> Iterator[tuple[Step, Batch]]:
        def make(step: Step) -> tuple[Step, Batch]:
            return step, make_batch(self.cache, step.frames, step.view, np.random.default_rng(step.seed))

        if not self.loader_threads:
            yield from map(make, steps)
            return
        with ThreadPoolExecutor(self.loader_threads) as pool:
            ahead: deque[Future[tuple[Step, Batch]]] = deque()
            for step in steps:
                ahead.append(pool.submit(make, step))
                if len(ahead) > self.loader_threads:
                    yield ahead.popleft().result()
            yield from (future.result() for future in ahead)

    def measure(self, batch: Batch) -> dict[str, Tensor]:
        """Each head's loss."""
        if not self.model.training:
            self.model.train()
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == torch.bfloat16):
            outputs = self.model(network_input(batch.images, self.device), tuple(batch.labelled))
        losses: dict[str, Tensor] = self.losses(outputs, batch)
        return losses

    def _learn(self, batch: Batch, rate: float) -> dict[str, Tensor]:
        losses = self.measure(batch)
        torch.autograd.backward(list(losses.values()))
        if distributed.is_available() and distributed.is_initialized():
            _average_gradients(self.model)
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group["peak"] * rate
            optimiser.step()
            optimiser.zero_grad()
        return {head: loss.detach() for head, loss in losses.items()}


def _optimisers(model: PerceptionModel, rates: Rates, precision: torch.dtype) -> list[torch.optim.Optimizer]:
    blocks = [module for module in model.modules() if isinstance(module, Conv)]
    dense = {block.conv.weight for block in blocks if block.conv.groups == 1}
    gentle = set(model.trunk.stages.parameters()) if rates.pretrained else set()
    if rates.pretrained:
        model.trunk.stem.requires_grad_(False)
        for block in blocks:
            if block.conv.groups > 1:
                block.conv.requires_grad_(False)

    def groups(peak: float, of_filters: bool) -> list[dict[str, object]]:
        weights = [
            each for each in model.parameters() if each.requires_grad and (each in dense) == of_filters
        ]
        return [
            {"params": [each for each in weights if each not in gentle], "peak": peak},
            {"params": [each for each in weights if each in gentle], "peak": peak * _PRETRAINED_SHARE},
        ]

    return [
        SphericalMuon(groups(rates.filters, True), precision),
        torch.optim.Adam(groups(rates.others, False), betas=(0.9, 0.99), fused=True),
    ]


def _average_gradients(model: PerceptionModel) -> None:
    """One exchange a step. Unlike DistributedDataParallel, it lets each process skip other heads."""
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    gradients = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in weights]
    present = gradients[0].new_tensor([weight.grad is not None for weight in weights])
    packed = torch.cat([*(gradient.flatten() for gradient in gradients), present])
    distributed.all_reduce(packed)
    *totals, senders = torch.split(packed, [*(weight.numel() for weight in weights), len(weights)])
    for weight, gradient, total, count in zip(weights, gradients, totals, senders.tolist(), strict=True):
        weight.grad = gradient.copy_(total.view(weight.shape) / count) if count else None
