"""Labels, networks, losses, the commands and the task."""

import json
import shutil

import numpy as np
import pytest
import torch

from wayside.checkpoint import Checkpoint
from wayside.errors import InputError
from wayside.lanes.config import LaneConfig
from wayside.lanes.curves import left_to_right, x_at
from wayside.lanes.frames import LaneFolder, generated_lane_frames
from wayside.lanes.networks import LaneModel
from wayside.lanes.predictor import LanePredictor
from wayside.lanes.training import colour_loss
from wayside.lanes.tusimple import Record, write_records
from wayside.learner import Learner
from wayside.perception.data.images import write_image
from wayside.task import TaskSetup, Turn, load_task

TASK = "wayside.lanes.task:LaneTask"


@pytest.fixture
def clips(tmp_path):
    """Generated scenes in TuSimple's layout."""
    for split, count, listing in (("train", 4, "label_data_0313.JSON"), ("val", 2, "test_label.json")):
        records = []
        for frame in generated_lane_frames(split, count):
            sample, name = frame.load(), f"clips/{frame.name}/20.jpg"
            write_image(tmp_path / "data" / name, sample.image)
            records.append(Record.of(name, sample.curves, np.arange(80.0, 360, 5), 640))
        write_records(tmp_path / "data" / listing, records)
    return tmp_path / "data"


def test_bdd100k_edges_become_one_line_for_each_marking(tmp_path):
    def edge(kind, *points, direction="parallel"):
        outline = [[*point, "L"] for point in points]
        return {"category": f"lane/{kind}", "attributes": {"direction": direction}, "poly2d": outline}

    objects = [
        edge("single white", (100, 350), (300, 200)),
        edge("single white", (304, 200), (120, 350)),
        edge("double yellow", (520, 350), (340, 200)),
        edge("double yellow", (540, 350), (480, 302)),
        edge("road curb", (380, 200), (440, 220)),
        edge("road curb", (500, 240), (620, 280)),
        edge("crosswalk", (200, 340), (240, 300)),
        edge("single white", (300, 300), (420, 340), direction="vertical"),
    ]
    write_image(tmp_path / "images/train/a.jpg", np.zeros((360, 640, 3), np.uint8))
    (tmp_path / "labels/train").mkdir(parents=True)
    (tmp_path / "labels/train/a.json").write_text(json.dumps({"frames": [{"objects": objects}]}))
    (frame,) = LaneFolder(tmp_path).read("train")
    white, yellow, kerb = left_to_right(frame.load().curves, 360)
    assert x_at(white, 275) == pytest.approx(206, abs=1.5) and x_at(kerb, 230) == pytest.approx(470, abs=1.5)
    assert 460 < x_at(yellow, 300) < 477 and np.ptp(yellow[:, 1]) == 150


def test_dsnet_has_under_a_tenth_of_segnets_parameters():
    with torch.device("meta"):
        dsnet, segnet = (LaneModel(LaneConfig(name)) for name in ("dsnet", "segnet"))
    small, large = (sum(each.numel() for each in model.parameters()) for model in (dsnet, segnet))
    assert small < large / 10 and large == pytest.approx(29.44e6, rel=1e-3)
    assert sum(isinstance(layer, torch.nn.Conv2d) for layer in segnet.modules()) == 26


def test_the_colour_loss_ignores_the_order_of_lanes():
    lanes = torch.tensor([[[1, 1, 0, 2, 2, 3]]])
    apart = torch.tensor([0.0, 0.4, 50, 4, 4, 8]).view(1, 1, 1, 6)
    assert colour_loss(apart, lanes) == 0 and colour_loss(apart, 0 * lanes) == 0
    assert 0 < colour_loss(apart / 4, lanes) == pytest.approx(colour_loss(apart / 4, -lanes % 4).item())
    assert colour_loss(apart * 4, lanes) > 0


def test_train_resume_predict_and_score(command, clips, tmp_path):
    def train(out, epochs):
        options = "--image-size", "64x64", "--batch-size", 2, "--epochs", epochs, "--json"
        return command("lanes", "train", "--data", clips, "--out", tmp_path / out, *options)

    assert train("run", 1).code == 0
    shutil.copytree(tmp_path / "run", tmp_path / "twin")
    done, model = train("run", 2), tmp_path / "run/model.safetensors"
    assert "Resuming after epoch 1" in done.err and "tusimple_accuracy" in json.loads(done.out)["metrics"]
    train("twin", 2)
    assert model.read_bytes() == (tmp_path / "twin/model.safetensors").read_bytes()

    truth, out = clips / "test_label.json", tmp_path / "out"
    assert command("lanes", "predict", model, truth, "--out", out, "--threshold", 0.02).code == 0
    scored = command("lanes", "score", out / "tusimple.json", truth, "--json")
    assert set(json.loads(scored.out)) == {"accuracy", "fp", "fn"}
    assert command("lanes", "predict", model, clips / "clips", "--out", out).code == 0
    frames = json.loads((out / "predictions.json").read_text())["frames"]
    assert len(frames) == 6 and all(each["lane_count"] == len(each["lane_curves"]) for each in frames)
    assert "wayside lanes predict" in command("predict", model, "--out", out).err


def test_faults_in_the_data_are_named_before_training(command, clips, tmp_path):
    def fault():
        done = command("lanes", "train", "--data", clips, "--out", tmp_path / "run", "--image-size", "64x64")
        assert done.code == 2 and not (tmp_path / "run").exists()
        return done.err

    image = min(clips.rglob("*.jpg"))
    write_image(image, np.zeros((90, 160, 3), np.uint8))
    assert "were the pictures shrunk?" in fault()
    image.unlink()
    assert f"there is no image at {image}" in fault()
    write_image(tmp_path / "masks/images/train/a.jpg", np.zeros((90, 160, 3), np.uint8))
    write_image(tmp_path / "masks/lanes/train/a.png", np.eye(90, 160, dtype=bool))
    with pytest.raises(InputError, match="no lane polylines"):
        LaneFolder(tmp_path / "masks").read("train")
    with pytest.raises(InputError, match="no option 'classes'"):
        load_task(TASK, TaskSetup({"classes": "car"}))


def test_the_task_learns_and_its_checkpoint_is_a_lane_model(clips, tmp_path):
    task = load_task(TASK, TaskSetup({"image_size": "96x64", "steps": "25"}, clips))
    task.check_data()
    learner, turn = Learner(task), Turn(0, 1)
    first = learner.checkpoint()
    before = learner.losses(first.tensors, turn)["lanes"]
    trained = learner.train(first.tensors, turn)
    assert learner.losses(trained, turn)["lanes"] < 0.8 * before
    assert 0 <= learner.evaluate(trained)["tusimple_accuracy"] <= 100
    Checkpoint(trained, first.config).save(tmp_path / "fleet.safetensors")
    assert LanePredictor.load(tmp_path / "fleet.safetensors")(min(clips.rglob("*.jpg"))).logits.shape == (
        64,
        96,
    )
