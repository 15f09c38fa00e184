"""A fleet of real processes over real TLS, without torch."""

import json
import time
from pathlib import Path

import numpy as np

from tests.support.model import SIZE, expected_weights, first_model
from wayside.checkpoint import Checkpoint
from wayside.files import write_atomically
from wayside.protocol.fleet import Policy
from wayside_services import provisioning
from wayside_services.addresses import free_ports
from wayside_services.client import Client, Unreachable
from wayside_services.folders import MemberFolder
from wayside_services.testbed.processes import Launch, Processes, serve

IMPORT_TESTS = {"PYTHONPATH": str(Path(__file__).parents[2])}


def found(folder, *, vehicles=3, rsus=5, size=SIZE, **policy):
    addresses = [f"127.0.0.1:{port}" for port in free_ports(rsus)]
    provisioning.found(
        folder,
        Policy(**policy),
        addresses,
        vehicles,
        first_model(size),
        heads={},
        task="test",
        task_options={},
    )
    return folder


def eventually(check, seconds=90, what="the condition"):
    """The first true value of `check`. A REST API that is not up yet counts as false."""
    give_up = time.monotonic() + seconds
    while time.monotonic() < give_up:
        try:
            if value := check():
                return value
        except Unreachable:
            pass
        time.sleep(0.05)
    raise AssertionError(f"{what} did not hold within {seconds} s")


class ProcessFleet:
    """Change `launches` before entering, or before starting a member again."""

    def __init__(self, out, *, vehicles=3, rsus=5, size=SIZE, train_s=0.1, options=(), **policy):
        self.out, self.size, self.train_s = out, size, train_s
        self.folder = found(out / "fleet", vehicles=vehicles, rsus=rsus, size=size, **policy)
        (self.port,) = free_ports(1)
        self.token = self.member("reputation").token.read_text().strip()
        self.client = Client(f"127.0.0.1:{self.port}", self.token)
        options = ["--port", self.port, "--no-evaluate", "--gather", vehicles, "--gather-s", 60, *options]
        self.launches = {"reputation": Launch(serve("reputation", self.folder / "reputation", *options))}
        for number in range(1, rsus + 1):
            self.launches[f"rsu-{number}"] = Launch(serve("rsu", self.folder / f"rsu-{number}"))
        for name in provisioning.vehicle_names(vehicles):
            self.set_vehicle(name)
        self.processes = Processes(out, self.launches)

    def __enter__(self):
        self.processes.__enter__()
        return self

    def __exit__(self, kind, *rest):
        self.processes.__exit__()
        if kind is not None:
            for name in self.launches:
                print(f"--- {name}", *self.processes.log(name).read_text().splitlines()[-15:], sep="\n")

    def member(self, name):
        return MemberFolder(self.folder / name)

    def set_vehicle(self, name, *, factor=1.0, source="download"):
        arguments = ["-m", "tests.support.vehicle", self.folder / name, self.train_s, factor, source]
        self.launches[name] = Launch(list(map(str, arguments)), environment=IMPORT_TESTS)

    def make_faulty(self, *names):
        """These services then follow `order`."""
        for name in names:
            arguments = [
                "-m",
                "tests.support.faulty",
                str(self.out),
                name,
                "--",
                *self.launches[name].arguments[2:],
            ]
            self.launches[name] = Launch(arguments, environment=IMPORT_TESTS)

    def order(self, name, text):
        write_atomically(self.out / f"{name}.order", text.encode())

    def await_death(self, name):
        self.processes.running[name].wait(timeout=90)
        assert self.processes.killed() == [name]

    def kill(self, *names):
        for name in names:
            self.processes.running[name].kill()
        for name in names:
            self.processes.running[name].wait()
        self.processes.killed()

    def start(self, *names):
        for name in names:
            self.processes.start(name)

    def status(self):
        return self.client.get("/v1/status")

    def until(self, condition, seconds=90):
        """The first status that meets the condition."""
        return eventually(
            lambda: condition(status := self.status()) and status, seconds, "the awaited status"
        )

    def more_rounds(self, count=1):
        """Wait for `count` rounds that open from now on to be published, and return their records."""
        offset = eventually(self.status)["round"]

        def published():
            records = [record for record in self.client.rounds(offset) if record["state"] == "published"]
            return len(records) >= count and records[:count]

        return eventually(published, what=f"{count} more published rounds")

    def events(self, name):
        lines = self.processes.log(name).read_text().splitlines()
        return [json.loads(line) for line in lines if line.startswith("{")]

    def assert_model_is_exact(self):
        """No round was lost, published twice or summed wrongly, or the model would differ."""
        self.client.request("POST", "/v1/training/pause")
        records, status = self.client.rounds(), self.status()
        model = Checkpoint.from_bytes(memoryview(self.client.request("GET", "/v1/model")))
        self.client.request("POST", "/v1/training/resume")
        assert [record["number"] for record in records] == list(range(1, len(records) + 1))
        assert sum(record["state"] == "published" for record in records) == status["rounds_published"]
        # Each round rounds once to float32, at the model's growing size.
        expected = expected_weights(records, self.size)
        tolerance = len(records) * 2e-7 * max(1.0, np.abs(expected).max())
        np.testing.assert_allclose(model.tensors["weights"], expected, rtol=0, atol=tolerance)
