"""The weights in models/, in each form that they can be run in."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from wayside.perception.data.dataset import read_split
from wayside.perception.data.images import letterbox
from wayside.perception.export import export_onnx
from wayside.perception.model.store import load_model
from wayside.perception.predictor import Predictor
from wayside.perception.scoring.evaluate import evaluate

SHIPPED = Path(__file__).parents[2] / "models" / "base.safetensors"


def test_onnx_and_torch_agree_and_onnx_needs_no_torch(command, scenes, tmp_path):
    assert command("export", SHIPPED, "--out", tmp_path / "base.onnx").code == 0
    ours, exported = Predictor.load(SHIPPED), Predictor.load(tmp_path / "base.onnx")
    frame = read_split(scenes, "val")[0]
    padded, _ = letterbox(frame.load().image, ours.config.image_size)
    assert exported.config == ours.config
    for first, second in zip(ours.network(padded), exported.network(padded), strict=True):
        np.testing.assert_allclose(first, second, atol=0.02, rtol=1e-3)

    script = (
        "import sys; from wayside.perception.predictor import Predictor;"
        "Predictor.load(sys.argv[1])(sys.argv[2]); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "base.onnx", frame.path]).returncode == 0


def test_native_shrunk_and_int8_score_alike(command, real_data, tmp_path):
    native = real_data / "bdd100k-native"
    assert command("data", "convert", native, "--out", tmp_path / "shrunk", "--longest-side", 640).code == 0
    export_onnx(load_model(SHIPPED), tmp_path / "int8.onnx", read_split(native, "train")[:16])

    predictor, frames = Predictor.load(SHIPPED), read_split(native, "val")
    scores = evaluate(predictor, frames)
    assert scores["map50"] > 70 and scores["drivable_miou"] > 85 and scores["lane_iou"] > 45
    # Twenty frames are few: one box is half a point of recall.
    assert evaluate(predictor, read_split(tmp_path / "shrunk", "val")) == pytest.approx(scores, abs=2)
    assert evaluate(Predictor.load(tmp_path / "int8.onnx"), frames) == pytest.approx(scores, abs=2)
