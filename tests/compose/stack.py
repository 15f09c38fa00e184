"""The committed docker-compose.yml, under a project name and a port of its own."""

import os
import secrets
import subprocess
import sys
from pathlib import Path

import docker

from tests.support.fleet import eventually
from wayside.protocol.wire import digest
from wayside_services.addresses import free_ports
from wayside_services.client import Client

ROOT = Path(__file__).parents[2]
RSUS = [f"rsu-{number}" for number in range(1, 6)]
VEHICLES = [f"vehicle-{number}" for number in range(1, 6)]
SERVICES = ["redis", "reputation", *RSUS, *VEHICLES]
PATIENCE_S = 180


class Stack:
    def __init__(self, data):
        self.project, (self.port,) = f"wayside-test-{secrets.token_hex(3)}", free_ports(1)
        self.environment = {
            **{
                key: value
                for key, value in os.environ.items()
                if not key.startswith(("WAYSIDE_", "COMPOSE_"))
            },
            "COMPOSE_PROJECT_NAME": self.project,
            "COMPOSE_DISABLE_ENV_FILE": "1",
            "WAYSIDE_PORT": str(self.port),
            "WAYSIDE_DATA": str(data),
            "WAYSIDE_IMAGE_SIZE": "64x64",
            # The tests count on every vehicle, and one with 12 times the others' frames would be scored out.
            "WAYSIDE_SELECTION": "all",
        }
        self.folder = ROOT
        self.engine = docker.from_env()
        self.client = Client(f"127.0.0.1:{self.port}")
        self._seen = []

    def run(self, *command, code=0, **variables):
        """What the command printed, on both streams."""
        result = subprocess.run(
            list(map(str, command)),
            cwd=self.folder,
            env=self.environment | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert result.returncode == code, result.stdout[-4000:]
        return result.stdout

    def compose(self, *arguments, **options):
        return self.run("docker", "compose", "--progress", "quiet", *arguments, **options)

    def wayside(self, *arguments, **options):
        return self.run(sys.executable, "-m", "wayside_services", *arguments, **options)

    def container(self, service):
        return self.engine.containers.get(f"{self.project}-{service}-1")

    def execute(self, service, *command):
        code, output = self.container(service).exec_run(list(command))
        assert code == 0, output
        return output.decode()

    def log_in(self):
        self.client = Client(
            self.client.url, self.compose("exec", "-T", "reputation", "cat", "/member/token")
        )

    def until(self, condition, seconds=PATIENCE_S):
        """The first status that meets the condition."""
        return eventually(lambda: condition(status := self.client.get("/v1/status")) and status, seconds)

    def member(self, name):
        members = self.client.get("/v1/rsus") + self.client.get("/v1/vehicles")
        return next(member for member in members if member["name"] == name)

    def rounds(self):
        """Every reading also checks that no record seen before has changed or gone."""
        records = [record | {"metrics": None} for record in self.client.rounds()]
        assert records[: len(self._seen)] == self._seen
        self._seen = records
        return records

    def next_published(self, condition=lambda record: True, seconds=PATIENCE_S):
        """The first round that ends from now on, is published, and meets the condition."""
        start = len(eventually(lambda: [self.rounds()])[0])

        def found():
            self.until(lambda status: status["round"] > checked[0] + (status["phase"] is not None), seconds)
            records = self.rounds()
            checked[0] = len(records)
            return next((r for r in records[start:] if r["state"] == "published" and condition(r)), None)

        checked = [start]
        return eventually(found, seconds, "the awaited round")

    def whole_round(self):
        return self.next_published(lambda record: record["rsus"] == RSUS and len(record["selected"]) >= 5)

    def pause(self):
        self.client.request("POST", "/v1/training/pause")

    def resume(self):
        self.client.request("POST", "/v1/training/resume")

    def history(self):
        """Of a paused fleet: all that must survive, after checking that its parts agree."""
        records, status = self.rounds(), self.client.get("/v1/status")
        published = [record for record in records if record["state"] == "published"]
        model = digest(self.client.request("GET", "/v1/model")).hex()
        reputations = {vehicle["name"]: vehicle["reputation"] for vehicle in self.client.get("/v1/vehicles")}
        assert [record["number"] for record in records] == list(range(1, len(records) + 1))
        assert len({record["model"] for record in published}) == len(published) == status["rounds_published"]
        assert model == published[-1]["model"]
        for vehicle, score in published[-1]["scores"].items():
            assert reputations[vehicle] == score["reputation"]
        return {"records": records, "round": status["round"], "model": model, "reputations": reputations}
