from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from torch.nn import functional

from wayside.checkpoint import Checkpoint
from wayside.errors import InputError
from wayside.perception.config import DEFAULT_SIZES, ModelConfig, Size
from wayside.perception.model.imagenet import load_imagenet_encoder
from wayside.perception.model.layers import FrozenStridedDepthwise
from wayside.perception.model.network import DeployedModel, build_model
from wayside.perception.model.store import adopt_weights, load_model, save_model
from wayside.perception.predictor import Predictor, mask_at

TINY = ModelConfig("nano", Size(64, 64))


def test_base_is_within_its_parameter_budget():
    model = build_model(ModelConfig("base", DEFAULT_SIZES["base"]))
    assert sum(each.numel() for each in model.state_dict().values()) <= 3_450_000


@pytest.mark.parametrize("preset", ["nano", "base"])
def test_folding_batch_norm_changes_no_output(preset):
    model = build_model(ModelConfig(preset, Size(96, 64), ("car", "person")))
    images = torch.rand(4, 3, 64, 96, generator=torch.Generator().manual_seed(0))
    for _ in range(3):
        model(images)  # Moves the running statistics off their defaults.
    _, scores, drivable, lanes = DeployedModel(model)(images)
    raw = model.eval()(images)
    assert drivable.shape == lanes.shape == (4, 1, 64, 96)
    torch.testing.assert_close(lanes, raw["lanes"], atol=1e-4, rtol=0)
    torch.testing.assert_close(scores, raw["boxes"][..., 4:].sigmoid(), atol=1e-5, rtol=0)


def test_a_magnifying_model_answers_in_its_inputs_pixels():
    magnifying, large = (
        build_model(replace(TINY, magnification=1.5)),
        build_model(ModelConfig("nano", Size(96, 96))),
    )
    images = torch.rand(1, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    corners, scores, drivable, lanes = DeployedModel(magnifying)(images)
    large_corners, large_scores, *_ = DeployedModel(large)(
        functional.interpolate(images, 96, mode="bilinear")
    )
    torch.testing.assert_close((corners * 1.5, scores), (large_corners, large_scores))
    assert drivable.shape == lanes.shape == (1, 1, 64, 64)


@pytest.mark.parametrize("kernel", [3, 5])
def test_the_quick_depthwise_gradient_is_torchs(kernel):
    torch.manual_seed(0)
    features, filters = torch.randn(2, 4, 6, 10, requires_grad=True), torch.randn(4, 1, kernel, kernel)
    outputs = (
        FrozenStridedDepthwise.apply(features, filters),
        functional.conv2d(features, filters, None, 2, kernel // 2, groups=4),
    )
    torch.testing.assert_close(*(torch.autograd.grad(each.square().sum(), features) for each in outputs))


def test_the_imagenet_start_fills_the_whole_encoder_and_nothing_else():
    config = ModelConfig("base", DEFAULT_SIZES["base"])
    model, fresh = build_model(config), dict(build_model(config).named_parameters())
    try:
        load_imagenet_encoder(model)
    except InputError as error:
        pytest.skip(str(error))
    for name, weight in model.named_parameters():
        assert torch.equal(weight, fresh[name]) != name.startswith(("trunk.stem.", "trunk.stages."))


def test_fine_tuning_for_other_classes_keeps_all_but_the_last_box_layers(tmp_path):
    source, model = (
        build_model(TINY, seed=1),
        build_model(ModelConfig("nano", Size(64, 64), ("car", "person"))),
    )
    save_model(source, tmp_path / "source.safetensors")
    adopt_weights(model, tmp_path / "source.safetensors")
    assert torch.equal(model.boxes.levels[0].tower.conv.weight, source.boxes.levels[0].tower.conv.weight)
    assert len(model.boxes.levels[0].output.weight) == 4 + 2


@pytest.mark.parametrize(
    ("tensors", "config", "cause"),
    [
        ({}, {"kind": "digits"}, "of kind 'digits'"),
        ({}, {"kind": "perception"}, "incomplete"),
        ({"weight": np.zeros(1)}, TINY.to_json(), "does not hold the tensors"),
        ({"weight": np.array([np.nan])}, TINY.to_json(), "not finite"),
    ],
)
def test_a_wrong_model_file_is_refused(tmp_path, tensors, config, cause):
    Checkpoint(tensors, config).save(tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=cause):
        load_model(tmp_path / "model.safetensors")


@pytest.mark.parametrize("size", [Size(1280, 720), Size(301, 999), Size(40, 30)])
def test_predictions_come_back_in_the_pictures_own_pixels(size):
    def find_white(padded):
        white = padded[..., 0] > 200
        rows, columns = np.nonzero(white)
        box = np.float32([[[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]]])
        logits = np.float32(white[None, None]) - 0.5
        return [box, np.float32([[[0.9]]]), logits, logits]

    image = np.zeros((size.height, size.width, 3), np.uint8)
    left, top, right, bottom = box = [size.width // 8, size.height // 4, size.width // 2, size.height // 2]
    image[top:bottom, left:right] = 255
    prediction = Predictor(ModelConfig("base", DEFAULT_SIZES["base"]), find_white)(image)
    np.testing.assert_allclose(prediction.boxes.corners, [box], atol=max(0.5, max(size) / 300))
    assert np.mean(prediction.lanes != (image[..., 0] > 0)) < 0.003


@pytest.mark.parametrize("size", [Size(96, 54), Size(32, 18), Size(101, 77)])
@pytest.mark.parametrize("first_row", [0, 1, 20, 35, 36])
def test_skipping_the_sky_changes_no_pixel_of_a_mask(size, first_row):
    logits = np.random.default_rng(0).normal(size=(36, 64)).astype(np.float32)
    logits[:first_row] = -np.abs(logits[:first_row]) / 100
    assert np.array_equal(mask_at(logits, size), cv2.resize(logits, size) > 0)
