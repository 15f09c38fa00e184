"""Users' models through `wayside run`, judged by the model file that it writes."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from tests.own_model.awkward import STEP, Awkward
from wayside_services.addresses import free_ports
from wayside_services.folders import MemberFolder

ROOT = Path(__file__).parents[2]


def run(out, task, *options, folder=ROOT):
    fleet = ["--vehicles", 3, "--rsus", 2, "--threshold", 2, "--port", *free_ports(1), "--out", out, "--json"]
    command = [Path(sys.executable).with_name("wayside"), "run", "--task", task, *fleet, *options]
    return subprocess.run(list(map(str, command)), cwd=folder, capture_output=True, text=True)


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """Two rounds, in each of which the vehicles add 0, 3 and 6 steps to every weight."""
    out = tmp_path_factory.mktemp("awkward")
    options = ["--task-option", "steps=3", "--rounds", 2, "--selection", "all", "--model-source", "shares"]
    result = run(out, "tests.own_model.awkward:my_task", *options)
    assert result.returncode == 0, result.stderr
    return out


@pytest.fixture(scope="module")
def first(out):
    return load_file(MemberFolder(out / "fleet" / "reputation").first_model)


@pytest.fixture(scope="module")
def last(out):
    return load_file(out / "model.safetensors")


def events(out, event):
    lines = (out / "logs" / "vehicle-1.log").read_text().splitlines()
    return [each for line in lines if line.startswith("{") and (each := json.loads(line))["event"] == event]


def test_the_file_loads_strictly_and_keeps_every_type(last):
    model = Awkward()
    assert {name: each.dtype for name, each in last.items()} == {
        name: each.dtype for name, each in model.state_dict().items()
    }
    model.load_state_dict(last)


@pytest.mark.parametrize("name", ["fp16.weight", "bf16.weight", "bf16.bias", "temperature"])
def test_half_precision_weights_are_the_exact_mean(first, last, name):
    assert torch.equal(last[name], first[name] + 6 * STEP)


def test_a_half_precision_variance_is_the_geometric_mean(last):
    assert last["norm.running_var"].tolist() == [4] * 100


def test_tied_weights_move_once_and_stay_equal(first, last):
    assert torch.equal(last["decoder.weight"], last["embedding.weight"])
    for name in ("decoder.weight", "fp64.weight"):
        torch.testing.assert_close(last[name], first[name] + 6 * STEP, rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    "name",
    ["backbone.weight", "backbone.bias", "ids", "flags", "palette", "mask", "norm.num_batches_tracked"],
)
def test_frozen_integer_and_infinite_tensors_stay_as_they_were(first, last, name):
    assert torch.equal(last[name], first[name])


def test_an_upload_holds_no_frozen_weight_and_a_tied_one_once(out):
    values = 100 * 100 + 3 * 101 * 100 + 4 * 100 + 1
    uploads = [each["bytes"] for each in events(out, "delivered")]
    assert uploads
    assert all(4 * values < size < 4 * values + 4000 for size in uploads)


def test_a_vehicle_recovers_the_same_bytes_from_shares(out):
    assert events(out, "recovered the model from shares")


def test_the_example_is_short_and_learns(tmp_path):
    assert len((ROOT / "examples" / "own_model.py").read_text().splitlines()) < 40
    result = run(tmp_path, "examples.own_model:my_task", "--rounds", 3)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["metrics"]["accuracy"] > 90
