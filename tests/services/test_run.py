"""`wayside run` and `wayside bench round`, as users type them."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.fleet import eventually
from wayside_services.addresses import free_ports
from wayside_services.client import Client

METRICS = {"recall", "map50", "drivable_miou", "lane_iou", "lane_accuracy", "lane_recall"}


def pid_of(out, name):
    return int((out / "pids" / f"{name}.pid").read_text())


def report_of(out):
    return json.loads(path.read_text()) if (path := out / "report.json").exists() else None


def heed_ctrl_c():
    """A shell starts background jobs, such as these tests may be, with SIGINT ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_a_run_outlives_kills_stops_on_ctrl_c_and_resumes(tmp_path, wayside):
    out, (port,) = tmp_path / "my run", free_ports(1)
    options = ["--vehicles", "3", "--image-size", "160x96", "--rounds", "50", "--port", str(port)]
    command = [sys.executable, "-m", "wayside_services", "run", "--out", out, *options]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c
    ) as run:
        try:
            assert run.stdout.readline().startswith("round  1  3 vehicles  5 RSUs  verified")
            for name in ("rsu-1", "rsu-4", "reputation"):
                os.kill(pid_of(out, name), signal.SIGKILL)
            eventually(lambda: len(report_of(out)["rounds"][-1]["rsus"]) == 3, seconds=200)
            assert Client(f"127.0.0.1:{port}").get("/v1/status")["rsus_alive"] == 3
            assert "another Wayside process" in wayside("run", "--out", out).stderr
            children = psutil.Process(run.pid).children(recursive=True)
        finally:
            run.send_signal(signal.SIGINT)
        assert "Traceback" not in run.communicate(timeout=30)[1]
    assert (run.returncode, len(children)) == (130, 7)
    assert not any(child.is_running() for child in children)

    assert "began with --vehicles 3" in wayside("run", "--out", out, "--vehicles", 4).stderr
    before = report_of(out)["rounds"]
    resumed = wayside("run", "--out", out, "--rounds", len(before) + 3, "--json")
    report = json.loads(resumed.stdout)
    assert report == report_of(out)
    assert report["rounds"][: len(before)] == before
    assert len(report["rounds"]) >= len(before) + 3
    assert all(
        record["state"] == "published" and record["metrics"].keys() == METRICS for record in report["rounds"]
    )
    assert report["metrics"]["drivable_miou"] > before[0]["metrics"]["drivable_miou"] + 10
    scores = json.loads(wayside("eval", out / "model.safetensors", "--json").stdout)
    assert {name: scores[name] for name in METRICS} == pytest.approx(report["metrics"], abs=0.5)


@pytest.mark.parametrize("damage", ["missing image", "broken image", "broken label"])
def test_bad_data_is_named_before_anything_starts(tmp_path, wayside, real_data, damage):
    data = tmp_path / "data"
    subprocess.run(["cp", "-r", "--no-preserve=mode", real_data / "bdd100k-native", data], check=True)
    victim = sorted(data.glob("det_annotations/train/*" if "label" in damage else "images/train/*"))[3]
    victim.unlink() if "missing" in damage else victim.write_bytes(victim.read_bytes()[:300])
    result = wayside("run", "--data", data, "--out", tmp_path / "out", "--port", *free_ports(1))
    assert (result.returncode, result.stderr.count("Error:")) == (2, 1)
    assert victim.stem in result.stderr
    assert not list((tmp_path / "out").iterdir())


def test_the_benchmark_measures_a_real_round(wayside):
    result = wayside(
        "bench", "round", "--vehicles", 3, "--rsus", 3, "--threshold", 2, "--params", 700_000, "--json"
    )
    figures = json.loads(result.stdout)
    assert 4 * 700_000 < figures.pop("upload_bytes") < 4 * 700_000 + 10_000
    assert 0 < figures.pop("max_error") < 1e-6
    assert figures.keys() == {"wall_s", "vehicle_cpu_s", "rsu_cpu_s", "reputation_cpu_s", "rsu_peak_rss_mb"}
    assert min(figures.values()) > 0


OWN_TASK = """
import torch
from torch import nn
from wayside.task import Task

class FirstInput(Task):
    def build_model(self):
        return nn.Sequential(nn.Linear(100, 128), nn.BatchNorm1d(128), nn.ReLU(), nn.Linear(128, 1))

    def error(self, model):
        inputs = torch.randn(256, 100)
        return (model(inputs)[:, 0] - inputs[:, 0]).square().mean()

    def train(self, model, turn):
        for _ in range(40):
            model.zero_grad()
            self.error(model).backward()
            for weights in model.parameters():
                weights.data -= 0.02 * weights.grad

    def evaluate(self, model):
        return {"error": self.error(model).item()}
"""


def test_a_task_from_the_working_folder_is_trained(tmp_path):
    (tmp_path / "own.py").write_text(OWN_TASK)
    (tmp_path / "secrets.py").write_text("raise SystemExit('the standard library was shadowed')")
    fleet = ["--vehicles", "3", "--rsus", "2", "--threshold", "2", "--port", str(*free_ports(1))]
    command = [Path(sys.executable).with_name("wayside"), "run", "--out", "out", "--task", "own:FirstInput"]
    report = json.loads(subprocess.check_output([*command, *fleet, "--rounds", "3", "--json"], cwd=tmp_path))
    assert report["metrics"]["error"] < 0.2
