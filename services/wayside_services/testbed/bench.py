"""`wayside bench round`: what the protocol costs, with real processes and TLS and no training."""

import functools
import itertools
import json
import re
import select
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from wayside.checkpoint import Checkpoint
from wayside.errors import InputError
from wayside.protocol.fleet import MAX_MODEL_BYTES, Policy
from wayside.protocol.members import REPUTATION
from wayside.protocol.pace import Strategy
from wayside.sharing.field import ELEMENT_BYTES
from wayside_services import provisioning
from wayside_services.addresses import free_ports
from wayside_services.client import Client, Unreachable
from wayside_services.folders import MemberFolder
from wayside_services.testbed import bench_vehicle
from wayside_services.testbed.bench_values import TENSOR, Values
from wayside_services.testbed.processes import Launch, Processes, cores, serve

Figures = dict[str, float]

_PATIENCE_S = 900
_POLL_S = 0.2
_FEWEST_HOSTS = 5
_PROCESS_BYTES = 250e6
_VEHICLE_COPIES, _RSU_COPIES, _SERVICE_COPIES = 3, 2, 6
"""Roughly how often each holds the model in memory. The service also holds each RSU's sum."""


@dataclass(frozen=True)
class Workload:
    vehicles: int
    parameters: int
    rsus: int = 5
    threshold: int = 3
    selection: Strategy = "hybrid"
    processes: int | None = None
    """How many the vehicles share."""

    @property
    def hosts(self) -> int:
        return min(self.vehicles, self.processes or max(_FEWEST_HOSTS, cores()))

    def check(self, folder: Path) -> None:
        provisioning.check_plan(Policy(threshold=self.threshold), self.rsus, self.vehicles)
        if (size := self.parameters * ELEMENT_BYTES) > MAX_MODEL_BYTES:
            raise InputError(
                f"{self.parameters} parameters take {size} bytes; the limit is {MAX_MODEL_BYTES}"
            )
        copies = _VEHICLE_COPIES * self.vehicles + (_RSU_COPIES + 1) * self.rsus + _SERVICE_COPIES
        memory = (self.hosts + self.rsus + 1) * _PROCESS_BYTES + copies * size
        # Every RSU keeps each envelope, as its vehicle does, and a model or two.
        disk = (self.rsus + 1) * (self.vehicles + 2) * size
        for what, needed, free in (
            ("memory", memory, psutil.virtual_memory().available),
            (f"space in {folder}", disk, shutil.disk_usage(folder).free),
        ):
            if needed > free:
                raise InputError(
                    f"this benchmark needs about {needed / 1e9:.0f} GB of {what}, "
                    f"and {free / 1e9:.0f} GB is free"
                )


@dataclass(frozen=True)
class _Reading:
    time: float
    cpu_s: dict[str, float]
    sent: dict[str, int]


@dataclass(frozen=True)
class Played:
    figures: Figures
    record: dict[str, Any]


class BenchFleet:
    """A fleet whose vehicles hold fixed models, and which plays one round at a time with all of them."""

    def __init__(self, out: Path, load: Workload) -> None:
        self._load, self._rounds = load, 0
        self._sent: dict[str, int] = {}
        self._host_cpu_s: dict[str, float] = {}
        folder, (port, *ports) = out / bench_vehicle.FLEET, free_ports(1 + load.rsus)
        first = Checkpoint({TENSOR: np.zeros(load.parameters, np.float32)}, {"kind": "bench"})
        addresses, policy = [f"127.0.0.1:{port}" for port in ports], Policy(threshold=load.threshold)
        provisioning.found(
            folder, policy, addresses, load.vehicles, first, heads={}, task="bench", task_options={}
        )
        self._values = Values(out / bench_vehicle.VALUES, load.vehicles, load.parameters)
        self._values.draw()
        self.client = Client(f"127.0.0.1:{port}", MemberFolder(folder / REPUTATION).token.read_text(), 60)
        self._rsus = [f"rsu-{number}" for number in range(1, load.rsus + 1)]
        self._hosts = [f"vehicles-{number}" for number in range(1, load.hosts + 1)]
        options = ["--port", port, "--no-evaluate", "--selection", load.selection, "--cohort", load.vehicles]
        options += ["--gather", load.vehicles, "--gather-s", _PATIENCE_S]
        launches = {REPUTATION: Launch(serve("reputation", folder / REPUTATION, *options))}
        launches |= {rsu: Launch(serve("rsu", folder / rsu)) for rsu in self._rsus}
        edges = [load.vehicles * place // load.hosts for place in range(load.hosts + 1)]
        for host, numbers in zip(self._hosts, itertools.pairwise(edges), strict=True):
            arguments = map(str, [out, host, load.vehicles, load.parameters, *numbers])
            launches[host] = Launch(["-m", bench_vehicle.__name__, *arguments], talks=True)
        self.processes = Processes(out, launches)

    def gather(self) -> None:
        """The vehicles start once the RSUs can take them, so that each begins at its own."""
        self._await("the RSUs did not start", self._are_rsus_alive)
        self._release_vehicles()

    def play_round(self) -> Played:
        """From one moment at which every vehicle has the newest model, and could train, to the next."""
        before = self._read_at_rest()
        after, self._rounds = self._release_vehicles(), self._rounds + 1
        record = self.client.get(f"/v1/rounds/{self._rounds}")
        used = {name: after.cpu_s[name] - before.cpu_s[name] for name in after.cpu_s}
        figures = {
            "wall_s": round(after.time - before.time, 4),
            "vehicle_cpu_s": round(sum(used[host] for host in self._hosts) / self._load.vehicles, 4),
            "rsu_cpu_s": round(max(used[rsu] for rsu in self._rsus), 4),
            "reputation_cpu_s": round(used[REPUTATION], 4),
            "upload_bytes": max(after.sent[name] - before.sent[name] for name in after.sent),
        }
        return Played(figures, record)

    def measure_round(self) -> Played:
        """A round in which everybody took part, with its error and the RSUs' memory so far."""
        played = self.play_round()
        record, load = played.record, self._load
        for vehicle, reason in record["rejected"].items():
            raise InputError(f"the measured round left out {vehicle}: {reason}")
        if (len(record["selected"]), len(record["rsus"])) != (load.vehicles, load.rsus):
            raise InputError(
                f"the measured round went ahead with {len(record['selected'])} of {load.vehicles} vehicles "
                f"and {len(record['rsus'])} of {load.rsus} RSUs; the machine is too busy"
            )
        peak = max(_peak_rss(self.processes.running[rsu].pid) for rsu in self._rsus)
        published = Checkpoint.from_bytes(memoryview(self.client.request("GET", "/v1/model")))
        error = self._values.largest_error(published.tensors)
        return Played(played.figures | {"max_error": error, "rsu_peak_rss_mb": round(peak / 1e6, 1)}, record)

    def _release_vehicles(self) -> _Reading:
        for host in self._hosts:
            stdin = self.processes.running[host].stdin
            assert stdin is not None
            stdin.write(b"\n")
            stdin.flush()
        for host in self._hosts:
            self._await(f"{host} did not finish the round", functools.partial(self._has_reported, host))
        return self._read_at_rest()

    def _read_at_rest(self) -> _Reading:
        """A process that several vehicles share counts in full, with its threads and its links."""
        now, running = time.perf_counter(), self.processes.running
        cpu_s = {name: sum(psutil.Process(running[name].pid).cpu_times()[:2]) for name in running}
        return _Reading(now, cpu_s | self._host_cpu_s, dict(self._sent))

    def _has_reported(self, host: str) -> bool:
        stdout = self.processes.running[host].stdout
        assert stdout is not None
        if not (select.select([stdout], [], [], _POLL_S)[0] and (line := stdout.readline())):
            return False
        report = json.loads(line)
        self._sent |= report["sent"]
        self._host_cpu_s[host] = report["cpu_s"]  # Finer than the 10 ms that others can see.
        return True

    def _are_rsus_alive(self) -> bool:
        time.sleep(_POLL_S)
        with suppress(Unreachable):
            return bool(self.client.get("/v1/status")["rsus_alive"] == self._load.rsus)
        return False

    def _await(self, failure: str, has_happened: Callable[[], bool]) -> None:
        give_up = time.monotonic() + _PATIENCE_S
        while not has_happened():
            if (killed := self.processes.killed()) or time.monotonic() > give_up:
                raise InputError(f"{killed[0]} was killed" if killed else failure)


@contextmanager
def running_fleet(load: Workload) -> Iterator[BenchFleet]:
    """Ready to play its first round."""
    load.check(Path(tempfile.gettempdir()))
    with tempfile.TemporaryDirectory(prefix="wayside-bench-") as out:
        fleet = BenchFleet(Path(out), load)
        with fleet.processes:
            fleet.gather()
            yield fleet


def bench_round(load: Workload, warm_ups: int, on_progress: Callable[[int, int], None]) -> Figures:
    with running_fleet(load) as fleet:
        for done in range(warm_ups):
            on_progress(1 + done, 2 + warm_ups)
            fleet.play_round()
        on_progress(1 + warm_ups, 2 + warm_ups)
        return fleet.measure_round().figures


def _peak_rss(pid: int) -> int:
    """Linux keeps the high-water mark; elsewhere the size after the round has to do."""
    status = Path(f"/proc/{pid}/status")
    if status.exists() and (peak := re.search(r"VmHWM:\s+(\d+) kB", status.read_text())):
        return int(peak[1]) * 1024
    return psutil.Process(pid).memory_info().rss
