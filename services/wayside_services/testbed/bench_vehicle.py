"""The real vehicle service, with a stand-in for training that the benchmark starts and times."""

import json
import logging
import os
import sys
import threading
import time
from pathlib import Path

import numpy as np

from wayside.checkpoint import Tensors
from wayside.protocol.worker import Worker
from wayside.task import Turn
from wayside_services.credentials import load_member
from wayside_services.folders import MemberFolder
from wayside_services.vehicle.service import serve_vehicle

TENSOR = "weights"
SPREAD = 0.01


def local_model(number: int, parameters: int) -> Tensors:
    return {TENSOR: SPREAD * np.random.default_rng(number).standard_normal(parameters, np.float32)}


class _StandIn(logging.Handler):
    """Reports on standard output each time that it could train, then waits for a byte on standard input."""

    def __init__(self, model: Tensors) -> None:
        super().__init__()
        self._model, self._sent, self._starts = model, 0, threading.Semaphore(0)

    def emit(self, record: logging.LogRecord) -> None:
        if record.msg == "delivered":
            self._sent += record.__dict__["fields"]["bytes"]

    def train(self, tensors: Tensors, turn: Turn) -> Tensors:
        print(json.dumps({"cpu_s": time.process_time(), "sent": self._sent}), flush=True)
        self._starts.acquire()
        return self._model

    def gradient(self, tensors: Tensors, turn: Turn) -> Tensors:
        return self._model

    def losses(self, tensors: Tensors, turn: Turn) -> dict[str, float]:
        return {}

    def obey(self) -> None:
        while os.read(sys.stdin.fileno(), 1):
            self._starts.release()
        os._exit(0)


def main(path: str, number: str) -> None:
    member = load_member(folder := MemberFolder(Path(path)), "vehicle")
    stand_in = _StandIn(local_model(int(number), sum(member.fleet.sizes)))
    logging.getLogger("wayside").addHandler(stand_in)
    threading.Thread(target=stand_in.obey, daemon=True).start()
    serve_vehicle(folder, Worker(member, stand_in))


if __name__ == "__main__":
    main(*sys.argv[1:])
