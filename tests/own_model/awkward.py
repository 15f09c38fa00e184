"""A model with every awkward kind of tensor, and training whose mean is known exactly."""

import torch
from torch import nn

from wayside.task import Task

STEP = 2**-7
"""Weights are multiples of it from 0.25 to 1, so that even bfloat16 holds every sum exactly."""


class Awkward(nn.Module):
    def __init__(self):
        super().__init__()
        self.backbone = nn.Linear(300, 300).requires_grad_(False)
        self.embedding = nn.Embedding(100, 100)
        self.fp16 = nn.Linear(100, 100, dtype=torch.float16)
        self.bf16 = nn.Linear(100, 100, dtype=torch.bfloat16)
        self.fp64 = nn.Linear(100, 100, dtype=torch.float64)
        self.norm = nn.BatchNorm1d(100, dtype=torch.bfloat16)
        self.decoder = nn.Linear(100, 100, bias=False)
        self.decoder.weight = self.embedding.weight
        self.temperature = nn.Parameter(torch.zeros((), dtype=torch.bfloat16))
        self.register_buffer("mask", nn.Transformer.generate_square_subsequent_mask(8))
        self.register_buffer("ids", torch.tensor([2**53 + 1, -7]))
        self.register_buffer("flags", torch.tensor([True, False]))
        self.register_buffer("palette", torch.tensor([0, 255], dtype=torch.uint8))
        with torch.no_grad():
            for weight in self.parameters():
                weight.copy_(STEP * torch.randint(32, 100, weight.shape))


class AwkwardTask(Task):
    def build_model(self):
        return Awkward()

    @torch.no_grad()
    def train(self, model, turn):
        for weight in model.parameters():
            if weight.requires_grad:
                weight += STEP * int(self.setup.options["steps"]) * self.setup.part
        model.norm.running_var *= 2**self.setup.part
        model.norm.num_batches_tracked += 1 + self.setup.part

    def losses(self, model, turn):
        return {"weights": sum(weight.float().square().mean() for weight in model.parameters())}

    def evaluate(self, model):
        return {"temperature": model.temperature}


def my_task(setup):
    return AwkwardTask(setup)
