import sys
from types import SimpleNamespace

import pytest

from wayside.perception.config import ModelConfig
from wayside.perception.data.convert import write_datasets
from wayside.perception.model.network import build_model
from wayside.perception.model.store import save_model
from wayside.perception.scenes import generated_frames
from wayside_services.cli.main import main


@pytest.fixture
def command(monkeypatch, capsys):
    """Run `wayside` in this process, which saves importing torch for each call."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["wayside", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=ending.value.code, out=out, err=err)

    return run


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """A small data folder in YOLOP's layout. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("data") / "scenes"
    splits = {"train": generated_frames("train", 8), "val": generated_frames("val", 3)}
    write_datasets({"": splits}, folder, longest_side=320)
    return folder


@pytest.fixture(scope="session")
def model_file(tmp_path_factory):
    """An untrained nano model."""
    path = tmp_path_factory.mktemp("model") / "nano.safetensors"
    save_model(build_model(ModelConfig()), path)
    return path
