import secrets
import sys
import textwrap

import pytest

SOUND = """
import torch
from torch import nn
from wayside.task import Task

class Sound(Task):
    def build_model(self):
        return nn.Sequential(nn.Linear(100, 100), nn.Linear(100, 100))

    def train(self, model, turn):
        model[1].weight.data += 0.01

    def evaluate(self, model):
        return {"score": 1}
"""


@pytest.fixture
def write_task(tmp_path, monkeypatch):
    """Writes a module in the working folder, below the class `Sound`, and returns its `MODULE:task`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(source, folder=tmp_path):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{(name := 'own_' + secrets.token_hex(4))}.py").write_text(SOUND + textwrap.dedent(source))
        return f"{name}:task"

    return write
