import json

import pytest
import torch
from torch import nn

from wayside.errors import InputError
from wayside.learner import Learner
from wayside.perception.task import PerceptionTask
from wayside.task import Task, TaskSetup, Turn
from wayside_services.addresses import free_ports
from wayside_services.testbed.attack_kinds import DATA_KINDS, assign_attacks
from wayside_services.testbed.attacks import spoilt

SMALL = ["--image-size", "96x64", "--task-option", "steps=4"]


def test_a_committee_of_real_processes_drops_an_attacker(tmp_path, wayside):
    options = [
        "--scoring",
        "committee",
        "--attack",
        "sign-flip:1",
        "--model-source",
        "shares",
        "--proximal",
        0.01,
    ]
    run = wayside(
        "run", "--out", tmp_path, "--vehicles", 4, "--rounds", 4, "--port", *free_ports(1), *SMALL, *options
    )
    assert run.returncode == 0, run.stderr
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["attackers"] == ["vehicle-4"]
    assert all("vehicle-4" not in record["selected"] for record in report["rounds"])
    assert "vehicle-4 was rejected: " in run.stdout
    last = report["rounds"][-1]
    assert last["scores"]["vehicle-4"]["hybrid"]["accuracy"]["lanes"].keys() == set(last["judges"])
    assert len(last["judges"]) >= 2
    # With momentum too, which takes the two models before.
    assert (tmp_path / "logs" / "vehicle-1.log").read_text().count("recovered the model from shares") >= 2


def test_an_experiment_writes_its_table_and_resumes(tmp_path, wayside):
    command = [
        "experiment",
        "attacks",
        "--out",
        tmp_path,
        "--vehicles",
        4,
        "--rounds",
        1,
        "--attack",
        "scale",
        *SMALL,
    ]
    rows = json.loads(wayside(*command, "--json").stdout)["rows"]
    assert [(row["Attack"], row["Selection"]) for row in rows[-3:]] == [
        ("scale", "private"),
        ("scale", "committee"),
        ("scale", "FedAvg"),
    ]
    assert (tmp_path / "attacks.png").read_bytes().startswith(b"\x89PNG")
    stamps = {path: path.stat().st_mtime_ns for path in tmp_path.glob("runs/*")}
    assert "| scale | FedAvg |" in wayside(*command).stdout
    assert stamps == {path: path.stat().st_mtime_ns for path in tmp_path.glob("runs/*")}


@pytest.mark.parametrize("kind", DATA_KINDS)
def test_an_attack_on_data_spoils_only_its_own_part(kind):
    clean, bad = (spoilt(PerceptionTask(TaskSetup()), each).train_frames[1].load() for each in (None, kind))
    changed = [
        part for part in ("image", "drivable", "lanes") if (getattr(clean, part) != getattr(bad, part)).any()
    ]
    assert changed == [{"erase-lanes": "lanes", "invert-drivable": "drivable"}.get(kind, "image")]


def test_attacks_are_read_as_people_type_them():
    assert assign_attacks([" Sign_Flip : 2", "noise"], 5) == {2: "sign-flip", 3: "sign-flip", 4: "noise"}
    for text, cause in [
        ("flip:1", "no attack 'flip'"),
        ("noise:x", "KIND:COUNT"),
        ("noise:6", "more than the 5"),
    ]:
        with pytest.raises(InputError, match=cause):
            assign_attacks([text], 5)


class Drift(Task):
    def build_model(self):
        return nn.Linear(1, 1, bias=False)

    def train(self, model, turn):
        optimiser = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(100):
            optimiser.zero_grad()
            ((model.weight - 1) ** 2 / 2).sum().backward()
            optimiser.step()

    def evaluate(self, model):
        return {}


@pytest.mark.parametrize(("mu", "optimum"), [(0, 1), (3, 0.25)])
def test_fedprox_minimises_the_loss_with_its_proximal_term(mu, optimum):
    start = {"weight": torch.zeros(1, 1).numpy()}
    trained = Learner(Drift(TaskSetup()), mu).train(start, Turn(0, 1))
    assert trained["weight"].item() == pytest.approx(optimum, abs=1e-3)
