import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from wayside.checkpoint import Checkpoint
from wayside.errors import InputError
from wayside.perception.config import ModelConfig, Size
from wayside.perception.data.dataset import read_split
from wayside.perception.data.fingerprints import SeenFrames
from wayside.perception.data.frame import Boxes, Frame, Sample
from wayside.perception.model.heads import cell_grid
from wayside.perception.model.network import build_model
from wayside.perception.training.augment import View, make_batch
from wayside.perception.training.cache import FrameCache
from wayside.perception.training.losses import Losses, assign_cells
from wayside.perception.training.monitor import collapse_warnings
from wayside.perception.training.run import Machine, Recipe, RunData, TrainingRun
from wayside.perception.training.trainer import Rates, Step, Trainer

CONFIG = ModelConfig("nano", Size(128, 96))
QUICK = ["--model", "nano", "--image-size", "128x96", "--batch-size", 2]


class WhiteBlock(Frame):
    """A picture whose box, masks and white pixels are the same rectangle."""

    tasks = ("boxes", "drivable", "lanes")

    def load(self):
        mask = np.zeros((96, 128), bool)
        mask[40:64, 44:80] = True
        return Sample(
            np.dstack([mask * np.uint8(255)] * 3), Boxes.of([("car", [44, 40, 80, 64])]), mask, mask
        )


@pytest.mark.parametrize("mosaic", [0, 1])
def test_augmentation_moves_pixels_masks_and_boxes_together(mosaic):
    view = View(Size(192, 160), mosaic=mosaic, colour=0, degrees=0)
    batch = make_batch(FrameCache([WhiteBlock()], CONFIG), [0] * 12, view, np.random.default_rng(0))
    coverage = batch.masks[..., 1].numpy() / 255
    assert batch.images[..., 0].numpy()[coverage == 1].min() > 245
    assert len(batch.boxes) > (24 if mosaic else 11)
    for picture, _, left, top, right, bottom in batch.boxes.tolist():
        assert coverage[int(picture), round(top) : round(bottom), round(left) : round(right)].mean() > 0.9
        if not mosaic:
            rows, columns = np.indices(coverage.shape[1:]) + 0.5
            centre = [np.average(each, weights=coverage[int(picture)]) for each in (columns, rows)]
            assert centre == pytest.approx([(left + right) / 2, (top + bottom) / 2], abs=0.1)


def test_even_a_two_pixel_box_is_given_a_cell():
    cells = cell_grid(64, 64, torch.device("cpu"))
    truth = torch.tensor([[0, 0, 31, 31, 33, 33], [0, 0, 62, 0, 64, 2], [1, 0, 0, 0, 64, 64.0]])
    box, _, quality = assign_cells(torch.zeros(2, len(cells), 5), truth, cells, 64, 64)
    assert set(box[quality > 0].tolist()) == {0, 1, 2}


def test_frames_with_boxes_alone_leave_the_mask_heads_untouched(scenes):
    frames = [replace(frame, drivable=None, lanes=None) for frame in read_split(scenes, "train")]
    model, fresh = build_model(CONFIG), build_model(CONFIG).state_dict()
    trainer = Trainer(model, FrameCache(frames, CONFIG), Rates(0.02, 0.01))
    (losses,) = trainer.run([Step([0, 1], View(CONFIG.image_size, mosaic=1), 1.0, [0])])
    changed = {
        name.split(".")[0]
        for name, each in model.state_dict().items()
        if not torch.equal(each.cpu(), fresh[name])
    }
    assert (set(losses), changed) == ({"boxes"}, {"trunk", "boxes"})


def test_loader_threads_feed_the_same_batches_in_order(scenes):
    def losses(threads):
        trainer = Trainer(
            build_model(CONFIG), FrameCache(read_split(scenes, "train"), CONFIG), Rates(0.02, 0.01)
        )
        trainer.loader_threads = threads
        steps = [Step([number, 7], View(CONFIG.image_size), 0.0, [number]) for number in range(5)]
        return [each["boxes"].item() for each in trainer.run(steps)]

    assert losses(2) == pytest.approx(losses(0))


def test_in_a_mixed_batch_each_picture_teaches_only_its_own_tasks(scenes):
    first, second, *_ = read_split(scenes, "train")
    cache = FrameCache([replace(first, drivable=None, lanes=None), replace(second, boxes=None)], CONFIG)
    batch = make_batch(cache, [0, 1], View(CONFIG.image_size), np.random.default_rng(0))
    outputs = build_model(CONFIG)(batch.images.permute(0, 3, 1, 2) / 255)
    gradients = torch.autograd.grad(sum(Losses()(outputs, batch).values()), list(outputs.values()))
    assert [each.flatten(1).any(1).tolist() for each in gradients] == [
        [True, False],
        [False, True],
        [False, True],
    ]


def test_an_interrupted_run_resumes_to_the_same_model(scenes, tmp_path):
    data = RunData("scenes", read_split(scenes, "train"), read_split(scenes, "val")[:1])

    def epochs(name, seed=0, cache_bytes=1 << 30):
        recipe = Recipe(epochs=3, batch_size=4, seed=seed)
        return TrainingRun(CONFIG, recipe, data, tmp_path / name, Machine(cache_bytes)).epochs()

    list(epochs("whole"))
    next(epochs("broken"))
    assert [record["epoch"] for record in epochs("broken", cache_bytes=0)] == [2, 3]
    assert len({(tmp_path / name / "model.safetensors").read_bytes() for name in ("whole", "broken")}) == 1
    with pytest.raises(InputError, match="seed was 0, not 1"):
        epochs("whole", seed=1)


def test_train_writes_a_model_that_knows_its_frames_and_can_be_fine_tuned(command, scenes, tmp_path):
    first = command("train", "--data", scenes, "--out", tmp_path / "first", "--epochs", 1, *QUICK, "--json")
    assert json.loads(first.out)["epochs"] == 1
    assert (tmp_path / "first/curves.png").read_bytes().startswith(b"\x89PNG")

    command(
        "data", "generate", "--out", tmp_path / "more", "--train-frames", 4, "--val-frames", 1, "--seed", 5
    )
    options = (
        "--start-from",
        tmp_path / "first/model.safetensors",
        "--minutes",
        0.01,
        "--classes",
        "car,truck",
    )
    assert command("train", "--data", tmp_path / "more", "--out", tmp_path / "second", *options).code == 0
    config = Checkpoint.load(tmp_path / "second/model.safetensors").config
    assert (config["image_size"], config["classes"]) == ("128x96", ["car", "truck"])
    for folder, split in ((scenes, "train"), (tmp_path / "more", "train"), (scenes, "val")):
        assert {frame.load().image in SeenFrames(config) for frame in read_split(folder, split)} == {
            split == "train"
        }


def test_compiling_without_a_compiler_is_refused(command, scenes, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("CXX", "none")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    done = command("train", "--data", scenes, "--out", tmp_path, "--compile", *QUICK)
    assert (done.code, "needs a C++ compiler" in done.err) == (2, True)


def test_two_processes_under_torchrun_train_one_model(scenes, tmp_path):
    launch = "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", 2
    train = (
        "-m",
        "wayside_services",
        "train",
        "--data",
        scenes,
        "--out",
        tmp_path,
        "--epochs",
        2,
        *QUICK,
        "--json",
    )
    done = subprocess.run(
        map(str, [sys.executable, *launch, *train]), capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["epochs"] == 2
    state = Checkpoint.load(tmp_path / "resume.safetensors").config
    assert (state["steps"], state["history"][-1]["pictures"]) == (4, 16)


@pytest.mark.parametrize(
    ("scores", "pictures", "cause"),
    [
        ([0, 0], 100, None),
        ([0, 0, 20], 9000, None),
        ([0, 0], 9000, "labels"),
        ([30, 1, 0], 100, "--learning-rate"),
    ],
)
def test_a_collapsed_head_is_named(scores, pictures, cause):
    history = [
        {"metrics": {"lane_iou": each}, "losses": {"lanes": 1}, "pictures": pictures} for each in scores
    ]
    warnings = collapse_warnings(history)
    assert [cause in each and "lanes head" in each for each in warnings] == ([True] if cause else [])
