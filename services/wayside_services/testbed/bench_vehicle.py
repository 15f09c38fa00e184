"""Real vehicles that share a process, each with its own TLS link, and with a stand-in for training.

The first line on standard input starts them. Whenever all have an open round's model, the process prints
its CPU time and the bytes that each has delivered, and they wait for the next line.
"""

import asyncio
import json
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from wayside.checkpoint import Checkpoint, Tensors
from wayside.protocol.rounds import Round
from wayside.protocol.worker import Worker
from wayside.task import Turn
from wayside_services.credentials import load_member
from wayside_services.folders import MemberFolder
from wayside_services.provisioning import vehicle_names
from wayside_services.runtime import run_service
from wayside_services.testbed.bench_values import Values
from wayside_services.vehicle.service import Vehicle

FLEET, VALUES = "fleet", "values"
_BETWEEN_STARTS_S = 0.04
"""A burst of handshakes would send vehicles past their own RSU, and the measured round would be uneven."""
_THREADS = 2
"""One computes while another waits for the disk. More would only take the cores from the RSUs."""


@dataclass(frozen=True)
class _StandIn:
    values: Values
    vehicle: int

    def train(self, tensors: Tensors, turn: Turn) -> Tensors:
        return self.values.model(self.vehicle)

    def gradient(self, tensors: Tensors, turn: Turn) -> Tensors:
        return self.values.gradient(self.vehicle)

    def losses(self, tensors: Tensors, turn: Turn) -> dict[str, float]:
        return {}


class _HeldVehicle(Vehicle):
    """It is held before its first duty in a round, so a judge's work counts in the round that it judges."""

    def __init__(self, folder: MemberFolder, stand_in: _StandIn, line: asyncio.Barrier) -> None:
        super().__init__(folder, Worker(load_member(folder, "vehicle"), stand_in))
        self._line, self._started_round = line, 0

    async def model_for(self, round_: Round, rsu: str) -> Checkpoint:
        model = await super().model_for(round_, rsu)
        if round_.terms.number > self._started_round:
            self._started_round = round_.terms.number
            await self._line.wait()  # All have arrived.
            await self._line.wait()  # The benchmark has started the round.
        return model


def _orders() -> asyncio.Semaphore:
    orders, loop = asyncio.Semaphore(0), asyncio.get_running_loop()

    def read() -> None:
        while os.read(sys.stdin.fileno(), 1):
            loop.call_soon_threadsafe(orders.release)
        os._exit(0)

    threading.Thread(target=read, daemon=True).start()
    return orders


async def _host(out: Path, fleet_size: int, parameters: int, numbers: range) -> None:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(_THREADS))
    orders, line = _orders(), asyncio.Barrier(len(numbers) + 1)
    values, names = Values(out / VALUES, fleet_size, parameters), vehicle_names(fleet_size)
    vehicles = {
        names[n]: _HeldVehicle(MemberFolder(out / FLEET / names[n]), _StandIn(values, n), line)
        for n in numbers
    }
    await orders.acquire()
    async with asyncio.TaskGroup() as tasks:
        for vehicle in vehicles.values():
            tasks.create_task(vehicle.run())
            await asyncio.sleep(_BETWEEN_STARTS_S)
        while True:
            await line.wait()
            sent = {name: vehicle.bytes_delivered for name, vehicle in vehicles.items()}
            print(json.dumps({"cpu_s": time.process_time(), "sent": sent}), flush=True)
            await orders.acquire()
            await line.wait()


def main(out: str, name: str, *counts: str) -> None:
    fleet_size, parameters, first, stop = map(int, counts)
    run_service(name, Path(out) / name, lambda: _host(Path(out), fleet_size, parameters, range(first, stop)))


if __name__ == "__main__":
    main(*sys.argv[1:])
