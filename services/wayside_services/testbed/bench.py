"""`wayside bench round`: what the protocol costs, with real processes and TLS and no training."""

import json
import re
import select
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil

from wayside.checkpoint import Checkpoint
from wayside.errors import InputError
from wayside.protocol.fleet import MAX_MODEL_BYTES, Policy
from wayside.protocol.members import REPUTATION
from wayside.sharing.field import ELEMENT_BYTES
from wayside_services import provisioning
from wayside_services.addresses import free_ports
from wayside_services.client import Client
from wayside_services.folders import MemberFolder
from wayside_services.testbed import bench_vehicle
from wayside_services.testbed.bench_vehicle import TENSOR, local_model
from wayside_services.testbed.processes import Launch, Processes, serve

_PATIENCE_S = 900
_PROCESS_BYTES, _MODEL_COPIES = 150e6, 6
"""Roughly what a vehicle's process takes."""


@dataclass(frozen=True)
class _Reading:
    time: float
    cpu_s: dict[str, float]
    sent: dict[str, int]


class BenchFleet:
    """A fleet whose vehicles hold fixed models, and which plays one round at a time."""

    def __init__(self, out: Path, vehicles: int, parameters: int, rsus: int = 5, threshold: int = 3) -> None:
        self.folder, self.vehicles = out / "fleet", provisioning.vehicle_names(vehicles)
        port, *ports = free_ports(1 + rsus)
        first = Checkpoint({TENSOR: np.zeros(parameters, np.float32)}, {"kind": "bench"})
        addresses = [f"127.0.0.1:{port}" for port in ports]
        policy = Policy(threshold=threshold)
        provisioning.found(
            self.folder, policy, addresses, vehicles, first, heads={}, task="bench", task_options={}
        )
        self.client = Client(f"127.0.0.1:{port}", MemberFolder(self.folder / REPUTATION).token.read_text())
        self.rsus = [f"rsu-{number}" for number in range(1, rsus + 1)]
        options = ["--port", port, "--no-evaluate", "--gather", vehicles, "--gather-s", _PATIENCE_S]
        launches = {REPUTATION: Launch(serve("reputation", self.folder / REPUTATION, *options))}
        launches |= {rsu: Launch(serve("rsu", self.folder / rsu)) for rsu in self.rsus}
        for number, name in enumerate(self.vehicles):
            launches[name] = Launch(
                ["-m", bench_vehicle.__name__, str(self.folder / name), str(number)], talks=True
            )
        self.processes = Processes(out, launches)

    def play_round(self) -> _Reading:
        for name in self.vehicles:
            stdin = self.processes.running[name].stdin
            assert stdin is not None
            stdin.write(b"\n")
            stdin.flush()
        return self.await_vehicles()

    def await_vehicles(self) -> _Reading:
        """Until each has the newest model and could train. A whole round lies between two readings."""
        cpu_s, sent, give_up = {}, {}, time.monotonic() + _PATIENCE_S
        for name in self.vehicles:
            stdout = self.processes.running[name].stdout
            assert stdout is not None
            while not (select.select([stdout], [], [], 0.5)[0] and (line := stdout.readline())):
                if (killed := self.processes.killed()) or time.monotonic() > give_up:
                    raise InputError(
                        f"{killed[0]} was killed" if killed else f"{name} did not finish its round"
                    )
            reading = json.loads(line)
            cpu_s[name], sent[name] = reading["cpu_s"], reading["sent"]
        now = time.perf_counter()
        for name in (REPUTATION, *self.rsus):
            cpu_s[name] = sum(psutil.Process(self.processes.running[name].pid).cpu_times()[:2])
        return _Reading(now, cpu_s, sent)


def bench_round(
    vehicles: int, parameters: int, rsus: int, threshold: int, on_progress: Callable[[int, int], None]
) -> dict[str, float]:
    _check_size(vehicles, rsus, parameters)
    with tempfile.TemporaryDirectory(prefix="wayside-bench-") as out:
        fleet = BenchFleet(Path(out), vehicles, parameters, rsus, threshold)
        with fleet.processes:
            fleet.await_vehicles()
            on_progress(1, 3)
            before = fleet.play_round()
            on_progress(2, 3)
            after = fleet.play_round()
            peak = max(_peak_rss(fleet.processes.running[rsu].pid) for rsu in fleet.rsus)
            record = fleet.client.get("/v1/rounds/2")
            published = Checkpoint.from_bytes(memoryview(fleet.client.request("GET", "/v1/model")))
    if (len(record["selected"]), len(record["rsus"])) != (vehicles, rsus):
        raise InputError(
            "the measured round went ahead without some vehicles or RSUs; the machine is too busy"
        )
    mean = (
        sum(local_model(number, parameters)[TENSOR].astype(np.float64) for number in range(vehicles))
        / vehicles
    )
    used = {name: after.cpu_s[name] - before.cpu_s[name] for name in after.cpu_s}
    return {
        "wall_s": round(after.time - before.time, 4),
        "vehicle_cpu_s": round(sum(used[name] for name in fleet.vehicles) / vehicles, 4),
        "rsu_cpu_s": round(max(used[rsu] for rsu in fleet.rsus), 4),
        "reputation_cpu_s": round(used[REPUTATION], 4),
        "upload_bytes": max(after.sent[name] - before.sent[name] for name in fleet.vehicles),
        "max_error": float(np.abs(published.tensors[TENSOR] - mean).max()),
        "rsu_peak_rss_mb": round(peak / 1e6, 1),
    }


def _check_size(vehicles: int, rsus: int, parameters: int) -> None:
    if (model_bytes := parameters * ELEMENT_BYTES) > MAX_MODEL_BYTES:
        raise InputError(f"{parameters} parameters take {model_bytes} bytes; the limit is {MAX_MODEL_BYTES}")
    needed, free = (
        (vehicles + rsus) * (_PROCESS_BYTES + _MODEL_COPIES * model_bytes),
        psutil.virtual_memory().available,
    )
    if needed > free:
        raise InputError(
            f"this benchmark needs about {needed / 1e9:.0f} GB of memory, and {free / 1e9:.0f} GB is free"
        )


def _peak_rss(pid: int) -> int:
    """Linux keeps the high-water mark; elsewhere the size after the round has to do."""
    status = Path(f"/proc/{pid}/status")
    if status.exists() and (peak := re.search(r"VmHWM:\s+(\d+) kB", status.read_text())):
        return int(peak[1]) * 1024
    return psutil.Process(pid).memory_info().rss
