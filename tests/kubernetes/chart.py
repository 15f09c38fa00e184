"""Rendering the chart for a fleet."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support.model import first_model
from wayside.protocol.fleet import Policy
from wayside_services import provisioning
from wayside_services.kubernetes import SECRETS, VALUES, write_chart_inputs

CHART = Path(__file__).parents[2] / "deploy" / "helm"


def require(*programs):
    if missing := [program for program in programs if not shutil.which(program)]:
        pytest.skip(f"not on PATH: {', '.join(missing)}; docs/kubernetes.md says where they are")


def found(folder, address="rsu-{}:7001", *, rsus=5, vehicles=3, model=None, task="test", **policy):
    addresses = [address.format(number) for number in range(1, rsus + 1)]
    model = model or first_model()
    provisioning.found(
        folder, Policy(**policy), addresses, vehicles, model, heads={}, task=task, task_options={}
    )
    return folder


class Release:
    def __init__(self, fleet, out, vehicles=None):
        write_chart_inputs(fleet, out, vehicles)
        self.fleet, self.out = fleet, out
        self.secrets = {
            item["metadata"]["name"]: item for item in json.loads((out / SECRETS).read_text())["items"]
        }

    def helm(self, *arguments, **values):
        require("helm")
        command = ["helm", *arguments, "wayside", CHART, "-f", self.out / VALUES, "-f", "-"]
        return subprocess.run(command, input=json.dumps(values), capture_output=True, text=True, timeout=120)

    def render(self, **values):
        """Each object by its kind and name."""
        done = self.helm("template", **values)
        assert done.returncode == 0, done.stderr
        return {
            (item["kind"], item["metadata"]["name"]): item for item in yaml.safe_load_all(done.stdout) if item
        }


def pod_specs(objects):
    sets = {name: item for (kind, name), item in objects.items() if kind == "StatefulSet"}
    return {name: item["spec"]["template"]["spec"] for name, item in sets.items()}
