"""Five spiral arms, told apart by a fleet: `wayside run --task examples.own_model:my_task --out runs/own`."""

import torch
from torch import nn

from wayside.task import Task


def spiral(count, *seed):
    random = torch.Generator().manual_seed(hash(seed))
    arms, radii = torch.randint(5, (count,), generator=random), 0.2 + torch.rand(count, generator=random)
    angles = 2 * torch.pi * arms / 5 + 3 * radii + 0.15 * torch.randn(count, generator=random)
    return torch.stack([radii * angles.cos(), radii * angles.sin()], 1), arms


class Spiral(Task):
    def build_model(self):
        hidden = [nn.Sequential(nn.Linear(inputs, 128), nn.ReLU()) for inputs in (2, 128, 128)]
        return nn.Sequential(*hidden, nn.Linear(128, 5))

    def train(self, model, turn):
        optimiser = torch.optim.SGD(model.parameters(), float(self.setup.options.get("rate", 0.1)), 0.8)
        for step in range(int(self.setup.options.get("steps", 60))):
            points, arms = spiral(128, self.setup.seed, self.setup.part, turn.number, step)
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(points), arms).backward()
            optimiser.step()

    def losses(self, model, turn):  # Optional: with it, trusted vehicles judge the others' updates.
        points, arms = spiral(512, self.setup.seed, self.setup.part, turn.number)
        return {"arms": nn.functional.cross_entropy(model(points), arms)}

    def evaluate(self, model):
        points, arms = spiral(2000)
        return {"accuracy": 100 * (model(points).argmax(1) == arms).float().mean()}


my_task = Spiral()
